#!/usr/bin/env bash
# Installs Roundup, Optuna Dashboard, TiddlyWiki and Playwright MCP in DIR, and seeds the apps with made-up data.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1"
uv venv --quiet --allow-existing venv
# Optuna Dashboard 0.21.0 says that a deletion failed when it worked.
uv pip install --quiet --compile-bytecode --python venv roundup==2.6.0 optuna-dashboard==0.19.0 optuna==4.5.0
echo '{"private": true}' > package.json
npm install --loglevel=error --no-audit --no-fund --ignore-scripts -E tiddlywiki@5.4.1 @playwright/mcp@0.0.86
rm -rf seeds && mkdir seeds
venv/bin/python "$here/app_servers.py" seed seeds
