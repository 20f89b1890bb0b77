"""Converts between documents and the data of a YAML or JSON workspace file, and defines its JSON Schema."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import models_json_schema

from bot.formats import yaml_json
from bot.formats.dates import parse_time
from bot.formats.images import identify_image
from bot.formats.import_records import (
    PLACEHOLDER_EVAL_KEY,
    ImportEntry,
    Workspace,
    describe_field_errors,
    suggest_valid_name,
)
from bot.formats.input_file import InputFile
from bot.formats.key_order import derive_json_sources
from bot.formats.locations import format_line_location, prefix_location
from bot.formats.yaml_json import FieldPath
from storage.domain.documents import BODY_TYPES_BY_KIND, Document, DocumentBody, replace_fields
from storage.domain.images import MAX_IMAGE_BYTES, ImageFile
from storage.domain.messages import Translatable, join_messages
from storage.domain.validation_messages import append_full_stop, get_exception_message

SECTIONS = {
    "evals": "eval",
    "articles": "article",
    "guidance": "guidance",
    "procedures": "procedure",
    "skills": "skill",
    "connectors": "connector",
    "audiences": "audience",
    "brands": "brand",
    "customers": "customer",
}
_EVAL_SECTIONS = {"simulations": "simulation", "schedules": "schedule"}
_FREE_FORM_FIELDS = ("attributes", "connector_responses", "recorded_responses", "response", "value")
_CHOICE_FIELDS = ("channel", "handoff", "role", "match", "agent")
_UNSET_IF_BLANK_FIELDS = (
    *_CHOICE_FIELDS,
    "title",
    "first_message",
    "follow_up",
    "customer",
    "brand",
    "time",
    "url",
    "email",
)
_ID_PATTERN = re.compile(r"[\w.-]{1,40}")


def add_entries(file: InputFile, tree: Any, workspace: Workspace) -> list[str]:
    """Add the documents in `tree`, the parsed contents of `file`, to `workspace`. Return the error messages."""
    reader = _WorkspaceReader(file, workspace)
    if not isinstance(tree, dict) or not tree:
        return [
            Translatable(
                "{file_name}: this is not a workspace file. It should start with a section such as “evals:”.",
                file_name=file.name,
            )
        ]
    for section, items in tree.items():
        if section in SECTIONS:
            reader.read_section(SECTIONS[section], items, (section,))
        elif section != "$schema":
            reader.add_error(
                (section,),
                Translatable(
                    "This is not a known section. {hint}", hint=suggest_valid_name(section, SECTIONS)
                ),
            )
    return reader.error_messages


class _WorkspaceReader:
    """Validates the sections of one workspace file, adding entries to a workspace and collecting errors."""

    def __init__(self, file: InputFile, workspace: Workspace) -> None:
        self._file, self._workspace = file, workspace
        self.error_messages: list[str] = []

    @cached_property
    def _line_numbers(self) -> dict[FieldPath, int]:
        return yaml_json.get_line_numbers(self._file)

    def format_location(self, path: FieldPath) -> str:
        """Return the file name, line number and field path of `path`, for an error message."""
        line_number = next(
            (
                self._line_numbers[path[:length]]
                for length in range(len(path), 0, -1)
                if path[:length] in self._line_numbers
            ),
            None,
        )
        field_path = "".join(
            f"[{segment + 1}]" if isinstance(segment, int) else f".{segment}" for segment in path
        ).lstrip(".")
        return join_messages(", ", [format_line_location(self._file.name, line_number), field_path])

    def add_error(self, path: FieldPath, message: str) -> None:
        self.error_messages.append(prefix_location(self.format_location(path), message))

    def read_section(self, kind: str, items: Any, path: FieldPath, parent: ImportEntry | None = None) -> None:
        self._workspace.kinds |= {kind, *(_EVAL_SECTIONS.values() if kind == "eval" else ())}
        if not isinstance(items or [], list):
            self.add_error(path, Translatable("This should be a list. Start each item with “- ”."))
            return
        for index, item in enumerate(items or []):
            if isinstance(item, dict):
                self._read_item(kind, _normalize_node(item), (*path, index), parent)
            elif item is not None:
                self.add_error(
                    (*path, index),
                    Translatable("This should be fields, such as “name: …”, and not a single value."),
                )

    def _read_item(
        self, kind: str, fields: dict[str, Any], path: FieldPath, parent: ImportEntry | None
    ) -> None:
        nested_sections = (
            {section: fields.pop(section, None) for section in _EVAL_SECTIONS} if kind == "eval" else {}
        )
        key, revision = str(fields.pop("id", "")), str(fields.pop("revision", ""))
        if key and not _ID_PATTERN.fullmatch(key):
            self.add_error(
                (*path, "id"),
                Translatable("An id is up to 40 letters, digits, dots and dashes. You may leave it out."),
            )
        if revision and not re.fullmatch(r"[0-9]{1,18}", revision):
            self.add_error(
                (*path, "revision"),
                Translatable("This should be the number that the export gave. You may leave it out."),
            )
            revision = ""
        if kind in _EVAL_SECTIONS.values():
            if "eval" in fields:
                self.add_error(
                    (*path, "eval"), Translatable("Its place in the file decides its Eval. Remove this.")
                )
            fields["eval"] = PLACEHOLDER_EVAL_KEY
        if kind == "simulation" and "time" in fields:
            try:
                fields["time"] = parse_time(str(fields.pop("time")))
            except ValueError as error:
                self.add_error((*path, "time"), append_full_stop(get_exception_message(error)))
        if kind == "simulation" and isinstance(replay := fields.get("replay"), dict):
            self._extract_images(replay.get("images"), (*path, "replay", "images"))
        entry = None
        try:
            body = BODY_TYPES_BY_KIND[kind].model_validate(fields)
            if sources := derive_json_sources(body):
                body = replace_fields(body, json_sources=sources | dict(body)["json_sources"])
            entry = ImportEntry(
                body,
                partial(self.format_location, path),
                key or None,
                int(revision) if revision else None,
                parent,
                # An Eval that is listed only to add simulations to it keeps its existing description.
                ("name",) if kind == "eval" and not revision and "description" not in fields else None,
            )
            self._workspace.entries.append(entry)
        except ValidationError as error:
            valid_names = [
                name for name in (*BODY_TYPES_BY_KIND[kind].model_fields, *nested_sections) if name != "eval"
            ]
            for field_path, message in describe_field_errors(error, valid_names):
                self.add_error((*path, *field_path), message)
        for section, items in nested_sections.items():
            self.read_section(_EVAL_SECTIONS[section], items, (*path, section), entry)

    def _extract_images(self, images: Any, path: FieldPath) -> None:
        """Move each image's base64 `data` to the workspace's `image_files`, and set its `sha256`."""
        for index, image in enumerate(images if isinstance(images, list) else ()):
            if not (isinstance(image, dict) and "data" in image):
                continue
            try:
                data = _decode_base64(str(image.pop("data")))
                if len(data) > MAX_IMAGE_BYTES:
                    raise ValueError(
                        Translatable(
                            "It is over the limit of {megabytes} MB", megabytes=MAX_IMAGE_BYTES // 1_000_000
                        )
                    )
                file, _ = identify_image(data)
                if image.setdefault("sha256", file.sha256) != file.sha256:
                    raise ValueError(Translatable("It does not match its sha256"))
                self._workspace.image_files[file.sha256] = file
            except ValueError as error:
                self.add_error(
                    (*path, index, "data"),
                    Translatable(
                        "{problem}. This should be the image's file, in base64.",
                        problem=get_exception_message(error),
                    ),
                )


def _decode_base64(text: str) -> bytes:
    """Decode `text`, ignoring whitespace. Raise ValueError with a translatable message if it is invalid."""
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError(Translatable("The data is not valid base64")) from None


def _normalize_node(node: Any) -> Any:
    """Return `node` with empty fields removed, choice values lowercased, and types inferred in free-form data."""
    if isinstance(node, list):
        return [_normalize_node(item) for item in node]
    if isinstance(node, yaml_json.JsonDecimal):
        return node.source
    if not isinstance(node, dict):
        return str(node) if isinstance(node, str) else node
    normalized = {}
    for key, value in node.items():
        if key in _EVAL_SECTIONS:
            normalized[key] = value
        elif value is not None and not (value == "" and key in _UNSET_IF_BLANK_FIELDS):
            is_choice = key in _CHOICE_FIELDS and isinstance(value, str)
            normalized[key] = (
                yaml_json.infer_types(value)
                if key in _FREE_FORM_FIELDS
                else value.strip().lower()
                if is_choice
                else _normalize_node(value)
            )
        elif key == "procedure_switched":
            normalized[key] = {}
    return normalized


def serialize_document(document: Document[DocumentBody]) -> dict[str, Any]:
    """Return the fields of `document` as they appear in a workspace file, without default values."""
    fields = document.body.model_dump(mode="json", exclude_defaults=True, exclude={"eval"})
    if fields.get("json_sources") == derive_json_sources(document.body):
        del fields["json_sources"]  # an import derives them again
    leading_fields: dict[str, Any] = {name: fields.pop(name) for name in ("name", "title") if name in fields}
    return {**leading_fields, "id": document.key, "revision": document.revision, **fields}


def serialize_workspace(
    documents: Iterable[Document[DocumentBody]], image_files: Mapping[str, ImageFile] | None = None
) -> dict[str, Any]:
    """Return the data of a workspace file for `documents`, in the same order, with `image_files` embedded."""
    items_by_kind_and_eval: dict[tuple[str, str | None], list[dict[str, Any]]] = defaultdict(list)
    for document in documents:
        fields = serialize_document(document)
        for image in fields.get("replay", {}).get("images", ()):
            if image_files and (file := image_files.get(image.get("sha256"))):
                image["data"] = base64.b64encode(file.data).decode()
        items_by_kind_and_eval[document.kind, getattr(document.body, "eval", None)].append(fields)
    for eval_fields in items_by_kind_and_eval["eval", None]:
        eval_fields |= {
            section: items
            for section, kind in _EVAL_SECTIONS.items()
            if (items := items_by_kind_and_eval[kind, eval_fields["id"]]) or kind == "simulation"
        }
    return {
        section: items_by_kind_and_eval[kind, None]
        for section, kind in SECTIONS.items()
        if items_by_kind_and_eval[kind, None] or kind == "eval"
    }


def split_into_files(tree: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Split `tree` into one file per section and one per Eval. Return the data of each file by relative path."""
    files = {f"{section}.yaml": {section: items} for section, items in tree.items() if section != "evals"}
    for eval_fields in tree["evals"]:
        path = "evals/" + (re.sub(r"\W+", "-", eval_fields["name"].casefold()).strip("-")[:50] or "eval")
        files[f"{path}-{eval_fields['id']}.yaml" if f"{path}.yaml" in files else f"{path}.yaml"] = {
            "evals": [eval_fields]
        }
    return files


def build_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a workspace file."""
    _, schema = models_json_schema([(body_type, "validation") for body_type in BODY_TYPES_BY_KIND.values()])
    definitions = schema["$defs"]

    def build_array_schemas(sections: Sequence[tuple[str, str]]) -> dict[str, Any]:
        return {
            section: {"type": "array", "items": {"$ref": f"#/$defs/{BODY_TYPES_BY_KIND[kind].__name__}"}}
            for section, kind in sections
        }

    for body_type in BODY_TYPES_BY_KIND.values():
        definition = definitions[body_type.__name__]
        definition["properties"].pop("eval", None)
        definition["required"] = [name for name in definition["required"] if name != "eval"]
        definition["properties"] |= {"id": {"type": "string"}, "revision": {"type": "integer"}}
    definitions["Simulation"]["properties"]["time"] = {"type": "string", "examples": ["2027-03-01T09:30"]}
    definitions["ReplayImage"]["properties"]["data"] = {"type": "string", "contentEncoding": "base64"}
    definitions["Eval"]["properties"] |= build_array_schemas(list(_EVAL_SECTIONS.items()))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Evaldesk workspace",
        "type": "object",
        "properties": {"$schema": {"type": "string"}, **build_array_schemas(list(SECTIONS.items()))},
        "additionalProperties": False,
        "$defs": definitions,
    }
