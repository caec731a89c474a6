"""The colours of the HER2 and CEN17 probes in commercial kits."""

from typing import NamedTuple

from napari_her2.errors import KitError


class Kit(NamedTuple):
    """An ISH kit, which gives each probe as a colour or as the name or number of a channel."""

    her2: str
    cen17: str
    name: str = "custom"
    counterstain: str | None = None

    @property
    def brightfield(self) -> bool:
        """Whether it is a DISH kit, which a black (silver) probe shows."""
        return "black" in (self.her2, self.cen17)

    @property
    def label(self) -> str:
        return f"{self.name} (HER2 {self.her2}, CEN17 {self.cen17})"


KITS = {
    kit.name: kit
    for kit in (
        Kit("orange", "green", "pathvysion"),
        Kit("red", "green", "dako"),
        Kit("green", "orange", "zytolight"),
        Kit("black", "red", "ventana"),
    )
}


def choose_kit(name: str | None, her2: str | None, cen17: str | None, counterstain: str | None = None) -> Kit:
    """Look up a kit and override either probe, or make one from both probes. Colours are never guessed."""
    kit = KITS.get((name or "").strip().lower(), Kit("", ""))
    if name and not kit.her2:
        raise KitError(f"There is no kit called '{name}': choose {', '.join(KITS)}, or name both probes' colours.")
    probes = [(given or usual).strip().lower() for given, usual in ((her2, kit.her2), (cen17, kit.cen17))]
    if not all(probes):
        raise KitError(f"Name the kit ({', '.join(KITS)}), or the colour or channel of both HER2 and CEN17.")
    return Kit(probes[0], probes[1], "custom" if her2 or cen17 else kit.name, counterstain)
