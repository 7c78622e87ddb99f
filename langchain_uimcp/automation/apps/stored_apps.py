"""Apps and grants as store records: `uimcp_app` by the app's name, and `app_grant`, one for each pattern."""

import warnings
from dataclasses import MISSING, fields
from typing import Any

from langchain_uimcp.access.grants import Grant
from langchain_uimcp.automation.apps.model import App, Element, Param
from langchain_uimcp.errors import ConfigError, RecordError, UIMCPWarning
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.records import Record, Records

APP, GRANT = "uimcp_app", "app_grant"
APP_VERSION = 1


class StoredApps:
    """Reads and writes one scope's apps and grants."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def save(self, app: App) -> None:
        self.get(app.name)  # one that we cannot read is not overwritten
        elements = [_to_json(each) | {"params": list(map(_to_json, each.params))} for each in app.elements]
        data = {"version": APP_VERSION, **_to_json(app), "elements": elements}
        labels = " ".join(element.label for element in app.elements[:50])
        self._records.put(APP, data, key=app.name.casefold(), text=f"{app.name} ({app.framework}): {labels}")

    def get(self, name: str) -> App | None:
        if not name or not name.isprintable():
            return None
        record = self._records.get(APP, name.casefold())
        return None if record is None else self._read(record)

    def all(self) -> list[App]:
        apps = []
        for record in self._records.all(APP):
            try:
                apps.append(self._read(record))
            except RecordError as error:
                warnings.warn(str(error), UIMCPWarning, stacklevel=1)
        return apps

    def delete(self, name: str) -> None:
        self.revoke([grant for grant in self.grants() if grant.app == name.casefold()])
        self._records.delete(APP, [name.casefold()])

    def grants(self) -> list[Grant]:
        grants = []
        for record in self._records.all(GRANT):
            try:
                grants.append(Grant.parse(record.data))
            except ConfigError:
                warnings.warn(str(self._records.unreadable(GRANT, record.key)), UIMCPWarning, stacklevel=1)
        return grants

    def grant(self, grant: Grant) -> None:
        self._records.put(GRANT, str(grant), key=str(grant))

    def revoke(self, grants: list[Grant]) -> None:
        self._records.delete(GRANT, map(str, grants))

    def _read(self, record: Record) -> App:
        data = self._records.versioned(record, APP_VERSION)
        try:
            elements = [
                _from_json(Element, each | {"params": [_from_json(Param, param) for param in each["params"]]})
                for each in data["elements"]
            ]
            app: App = _from_json(App, data | {"elements": elements})
            texts = [app.name, app.framework, app.root, *(t for e in elements for t in (e.id, e.label, e.kind, e.help))]
            if all(isinstance(text, str) for text in texts) and isinstance(app.settings, dict):
                return app
        except (KeyError, TypeError, AttributeError):
            pass
        raise self._records.unreadable(APP, record.key)


def _to_json(value: Any) -> Json:
    """Return a dataclass's fields, leaving out those that are at their default."""
    data = {}
    for field in fields(value):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if getattr(value, field.name) != default:
            data[field.name] = getattr(value, field.name)
    return data


def _from_json(kind: Any, data: Json) -> Any:
    """Make a dataclass of its stored fields, with JSON's lists as tuples where the class has tuples."""
    given = {name: value for name, value in data.items() if name != "version"}
    for field in fields(kind):
        if field.name in given and "tuple" in str(field.type):
            given[field.name] = tuple(given[field.name])
    return kind(**given)
