"""The routes of TanStack Router, Remix and React Router's framework mode."""

import pytest

from langchain_uimcp import scan_app

TANSTACK = "import { %s } from '@tanstack/react-router';\n"


@pytest.fixture
def scan(tmp_path):
    def scanned(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        app = scan_app(tmp_path, "app", "web_react")
        assert not app.unreadable
        routes = {each.label: [param.name for param in each.params] for each in app.elements if each.kind == "route"}
        return routes, {each.id: each for each in app.elements if each.kind != "route"}

    return scanned


def file_route(route_id, label, maker="createFileRoute"):
    body = f"export const Route = {maker}('{route_id}')({{ component: Page }})\n"
    return (
        TANSTACK % maker + body + f"function Page() {{ const a = Route.useParams(); return <button>{label}</button> }}"
    )


def page(label):
    return f"export default function Page() {{ return <button>{label}</button> }}"


def test_tanstack_files(scan):
    root = """export const Route = createRootRouteWithContext<{ a: 1 }>()({ component: () => {
        const navigate = useNavigate()
        return <><Link to="/books/$bookId" params={{ bookId: 1 }}>Latest</Link>
          <button onClick={() => navigate({ to: '/login' })}>Leave</button></> } })"""
    routes, controls = scan(
        {
            "src/routes/__root.tsx": TANSTACK % "createRootRouteWithContext, Link, useNavigate" + root,
            "src/routes/_member/route.tsx": file_route("/_member", "Account"),
            "src/routes/_member/index.tsx": file_route("/_member/", "Start"),
            "src/routes/_member/books.tsx": file_route("/_member/books", "Shelf"),
            "src/routes/_member/books.$bookId.tsx": file_route("/_member/books/$bookId", "Borrow"),
            "src/routes/_member/books_.$bookId.edit.tsx": file_route("/_member/books_/$bookId/edit", "Save"),
            "src/routes/(open)/login.lazy.tsx": file_route("/(open)/login", "Enter", "createLazyFileRoute"),
            "src/routes/feed.ts": TANSTACK % "createFileRoute" + "createFileRoute('/feed')({ server: {} })",
            "src/routes/files.$.tsx": file_route("/files/$", "Fetch"),
            "src/routes/news.tsx": file_route("/news/{-$year}", "Older"),
        }
    )
    assert routes == {
        **{path: [] for path in ("/", "/books", "/login", "/news")},
        **{path: ["bookId"] for path in ("/books/:bookId", "/books/:bookId/edit")},
        "/files/*rest": ["rest"],
        "/news/:year": ["year"],
    }
    assert controls["account"].screens == ("/", "/books", "/books/:bookId", "/books/:bookId/edit")
    assert (controls["shelf"].screens, controls["enter"].screens) == (("/books", "/books/:bookId"), ("/login",))
    assert (controls["latest"].leads_to, controls["latest"].screens) == ("/books/:bookId", ())
    assert "href" not in controls["latest"].locator
    assert controls["leave"].leads_to == "/login"


def test_tanstack_code(scan):
    root = TANSTACK % "createRootRoute" + "export const root = createRootRoute()"
    main = """import { root } from './root'
        const home = createRoute({ getParentRoute: () => root, path: '/', component: () => <button>Start</button> })
        const frame = createRoute({ getParentRoute: () => root, id: 'frame', component: () => <button>Menu</button> })
        const books = createRoute({ getParentRoute: () => frame, path: 'books' })
        const book = createRoute({
          getParentRoute: () => books, path: '$id', component: lazyRouteComponent(() => import('./Book')) })
        const loop = createRoute({ getParentRoute: () => loop, path: 'loop' })
        root.addChildren([home, frame.addChildren([books.addChildren([book])])])"""
    files = {
        "root.ts": root,
        "main.tsx": TANSTACK % "createRoute, lazyRouteComponent" + main,
        "Book.tsx": page("Borrow"),
    }
    routes, controls = scan(files)
    assert routes == {"/": [], "/books": [], "/books/:id": ["id"]}
    assert {name: each.screens for name, each in controls.items()} == {
        "start": ("/",),
        "menu": ("/books", "/books/:id"),
        "borrow": ("/books/:id",),
    }


def test_remix_files(scan):
    names = {
        "_index": "Start",
        "_guest": "Help",
        "_guest.login": "Enter",
        "books/route": "Shelf",
        "books/card": "Card",
        "books.$id": "Borrow",
        "books_.mine": "Return",
        "($lang).about": "Contact",
        "report[.]html": "Print",
    }
    files = {f"app/routes/{name}.tsx": page(label) for name, label in names.items()}
    files |= {"app/routes/feed.ts": "export const loader = () => 1", "app/root.tsx": page("Theme")}
    routes, controls = scan(files | {"package.json": '{"dependencies": {"@remix-run/react": "^2.9"}}'})
    assert set(routes) == {
        "/",
        "/login",
        "/books",
        "/books/:id",
        "/books/mine",
        "/about",
        "/:lang/about",
        "/report.html",
    }
    assert (controls["shelf"].screens, controls["help"].screens) == (("/books", "/books/:id"), ("/login",))
    assert controls["theme"].screens == ()


def test_remix_1_folders(scan):
    files = {f"app/routes/{name}.tsx": page("Go") for name in ("index", "books/index", "books/$id", "__guest/login")}
    files |= {"app/root.tsx": page("Theme"), "package.json": '{"dependencies": {"@remix-run/react": "1.19"}}'}
    assert set(scan(files)[0]) == {"/", "/books", "/books/:id", "/login"}


def test_a_routes_folder_alone_is_not_remix(scan):
    assert scan({"src/root.tsx": page("Theme"), "src/routes/books.tsx": page("Shelf")})[0] == {}


def test_react_router_config(scan):
    config = """import { type RouteConfig, index, layout, prefix, route } from '@react-router/dev/routes'
        import { flatRoutes } from '@react-router/fs-routes'
        export default [
          index('home.tsx'), route('feed', './feed.ts'),
          layout('./frame.tsx', [...prefix('books', [index('./shelf.tsx'), route(':id', './book.tsx')])]),
          ...(await flatRoutes()),
        ] satisfies RouteConfig"""
    files = {f"app/{name}.tsx": page(name) for name in ("root", "home", "frame", "shelf", "book", "routes/about")}
    routes, controls = scan(files | {"app/routes.ts": config, "app/feed.ts": "export const loader = () => 1"})
    assert routes == {"/": [], "/about": [], "/books": [], "/books/:id": ["id"]}
    assert (controls["frame"].screens, controls["book"].screens) == (("/books", "/books/:id"), ("/books/:id",))
