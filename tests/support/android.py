"""The source of the smallest Android app that the scanner accepts."""

_NAMESPACE = 'xmlns:android="http://schemas.android.com/apk/res/android"'


def write_one_button_app(folder, button_id, text):
    main = folder / "src/main"
    (main / "res/layout").mkdir(parents=True)
    (main / "AndroidManifest.xml").write_text(f'<manifest {_NAMESPACE} package="org.x"><application/></manifest>')
    button = f'<Button {_NAMESPACE} android:id="@+id/{button_id}" android:text="{text}"/>'
    (main / "res/layout/home.xml").write_text(button)
