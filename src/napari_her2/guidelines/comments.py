"""What ASCO/CAP asks a report to say about the unusual ISH groups, in our own words."""

from napari_her2.guidelines.her2 import Status

_GROUPS = {
    2: "The ratio is high only because there are few CEN17 signals; HER2 itself is under 4 a nucleus.",
    3: "HER2 is 6 or more a nucleus, but CEN17 is raised with it, so the ratio stays under 2.",
    4: "HER2 is from 4 to under 6 a nucleus, and the ratio is under 2.",
}
_NEGATIVE = {
    2: "The few such patients in the trials did not appear to gain from trastuzumab, so without IHC 3+ it is negative.",
    3: "Too few such patients were in the trials to show a benefit, and with IHC 0 or 1+ it is reported as negative.",
    4: "A benefit from HER2-directed treatment is uncertain without IHC 3+, so it is reported as negative. "
    "This close to the thresholds, a repeat test may fall on the other side by chance.",
}


def group_comment(group: int | None, status: Status) -> str | None:
    """The comment that a report must carry for ISH groups 2 to 4; None for any other."""
    if group is None or group not in _GROUPS:
        return None
    return f"Group {group}: {_GROUPS[group]}" + f" {_NEGATIVE[group]}" * (status is Status.NEGATIVE)
