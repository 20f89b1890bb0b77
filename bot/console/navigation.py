"""The sections of the sidebar, and the paths that belong to each."""

from dataclasses import dataclass

from storage.domain.messages import Translatable


@dataclass(frozen=True)
class Section:
    """A link in the sidebar. `icon_path` is SVG path data. `segments` are the first segments of its pages' paths."""

    path: str
    label: Translatable
    icon_path: str
    segments: tuple[str, ...]

    def contains_path(self, path: str) -> bool:
        """Return whether the page at `path` belongs to this section."""
        return path.split("/")[1] in self.segments


SECTIONS = (
    Section(
        "/",
        Translatable("Evals"),
        "m3 6 2 2 3-4M3 16l2 2 3-4M12 6h9M12 16h9",
        ("", "evals", "simulations", "selection", "schedules", "runs", "trials"),
    ),
    Section("/conversations", Translatable("Conversations"), "M4 4h16v12H9l-5 4z", ("conversations",)),
    Section("/changes", Translatable("Changes"), "M4 20l1-5L16 4l4 4L9 19zM13 7l4 4", ("changes",)),
    Section("/releases", Translatable("Releases"), "M5 21V4h14l-3 4.5L19 13H5", ("releases", "comparisons")),
    Section(
        "/content/article", Translatable("Fin's content"), "M5 3h9l5 5v13H5zM9 12h6M9 16h6", ("content",)
    ),
    Section("/operator", Translatable("Operator"), "M4 8h16v12H4zM12 8V4M9 13v2M15 13v2", ("operator",)),
    Section(
        "/files", Translatable("Import and export"), "M8 20V4M4 8l4-4 4 4M16 4v16M12 16l4 4 4-4", ("files",)
    ),
    Section("/setup", Translatable("Set-up"), "M3 7h18M3 17h18M9 4v6M16 14v6", ("setup",)),
)
