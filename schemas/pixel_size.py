"""The size of a pixel on the retina, as users and files give it."""

LEAST_UM, MOST_UM = 0.2, 100.0  # adaptive optics reach 0.5, and a thumbnail of a wide field 50


def checked_pixel_size(given: object) -> float:
    """In micrometres. A size in millimetres or in nanometres is outside the range, and is refused."""
    try:
        if LEAST_UM <= (size := float(given)) <= MOST_UM:  # type: ignore[arg-type]
            return size
    except TypeError, ValueError:
        pass
    raise ValueError(
        f"pixel_size_um must be a number of micrometres from {LEAST_UM:g} to {MOST_UM:g}, not {given!r}"
    )
