"""A small task list in a JSON file: the command-line app that the examples scan and run."""

import argparse
import json
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="tasks", description="Keep a list of tasks.")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("add", help="Add a task, and print its number.")
    add.add_argument("title")
    add.add_argument("--priority", choices=["low", "high"], default="low")
    commands.add_parser("done", help="Mark a task as done.").add_argument("number", type=int)
    commands.add_parser("list", help="Show all tasks.")
    args = parser.parse_args()

    file = Path("tasks.json")
    tasks = json.loads(file.read_text()) if file.exists() else []
    if args.command == "add":
        tasks.append({"title": args.title, "priority": args.priority, "done": False})
        print(f"Added task {len(tasks)}")
    elif args.command == "done":
        tasks[args.number - 1]["done"] = True
    else:
        for number, task in enumerate(tasks, 1):
            print(f"{number}. [{'x' if task['done'] else ' '}] {task['title']} ({task['priority']})")
    file.write_text(json.dumps(tasks))


if __name__ == "__main__":
    main()
