"""What can be recovered of a bright-field picture whose glass is too bright for 8 bits, and what cannot."""

import cv2
import numpy as np
from numpy.typing import NDArray

CLIPPED_LEVEL = 253  # of 8 bits; JPEG leaves a clipped colour anywhere from this up
_BRIGHTEST_LAMP = 290  # in 8-bit levels, as far as a clipped colour is extrapolated: a fifth over usual glass
_BRIGHTEST_TINT = 265  # likewise where all three are clipped, since the fit then takes pale eosin for a tint as well
_MOST_CLIPPED, _FITTED_LEVELS = 0.2, 50  # the fit begins where only this share is clipped, and spans so many levels
_LEAST_FITTED = 200  # pixels; fewer would fit their noise
_STAINED_LEVEL, _GAP_PX = 235, 25  # tissue is darker than this 8-bit level, but for gaps of up to this width
_PALE_LEVEL = 241  # from here up to `CLIPPED_LEVEL`, a pixel is nearly white
_MOST_WHITE = 0.15  # share of the tissue; with less of it white, no real score fell
_MOST_WHITE_PER_PALE = 1.5  # real IHC with its glass at white gives up to 1.3, and a fifth overexposed 2.3 or more
_MOST_TINGED = 0.1  # share of the stained pixels with a clipped colour; with neutral glass at white it is under 0.05
_WHITE_LAMP = 248  # an 8-bit level; where a colour of the lamp is under it, the others can be recovered from that one


def beyond_white(
    lamp: NDArray[np.float64], pixels: NDArray[np.uint8]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Extrapolate the clipped colours of a lamp from the way that they rise with the others in the palest tissue.

    Returns the lamp, and an affine map (3, 4) from a pixel to the true levels of its clipped colours.
    """
    clipped, brightest = lamp >= CLIPPED_LEVEL, _BRIGHTEST_LAMP
    if clipped.all():
        # The lamp's brightness is lost, but its tint still shows against the colour that is clipped least.
        brightest = _BRIGHTEST_TINT
        clipped[np.argmin(np.count_nonzero(pixels >= CLIPPED_LEVEL, axis=0))] = False
    lamp, estimates, others = lamp.copy(), np.zeros((3, 4)), lamp[~clipped]
    brightness = pixels[:, ~clipped].mean(axis=1).astype(int)
    for colour in np.flatnonzero(clipped):
        lost = pixels[:, colour] >= CLIPPED_LEVEL
        top = np.flatnonzero(np.bincount(brightness, lost) < _MOST_CLIPPED * np.bincount(brightness)).max(initial=0)
        fitted = pixels[~lost & (brightness <= top) & (brightness > top - _FITTED_LEVELS)] + 1.0
        if len(fitted) >= _LEAST_FITTED:
            terms = np.column_stack([np.log(fitted[:, ~clipped] / others), np.ones(len(fitted))])
            *powers, level = np.linalg.lstsq(terms, np.log(fitted[:, colour]))[0]
            lamp[colour] = np.clip(np.exp(level), lamp[colour], brightest)
            estimates[colour, np.append(~clipped, True)] = lamp[colour] * np.append(powers / others, 1 - sum(powers))
    return lamp, estimates


def loses_pale_stain(picture: NDArray[np.uint8], lamp: NDArray[np.float64]) -> bool:
    """Whether much of the tissue in a picture at about 1 µm a pixel is cut off at white.

    Where the glass is merely white, the tissue fades into it, and as much of it is nearly white as is quite white.
    Nor does its stain then reach white in any colour.
    """
    darkest = picture.min(axis=2)
    tinged = picture[darkest < _PALE_LEVEL].max(axis=1) >= CLIPPED_LEVEL
    if lamp.min() > _WHITE_LAMP and np.count_nonzero(tinged) > _MOST_TINGED * len(tinged):
        return True
    stained = (darkest < _STAINED_LEVEL).view(np.uint8)
    tissue = darkest[cv2.morphologyEx(stained, cv2.MORPH_CLOSE, np.ones((_GAP_PX, _GAP_PX))) > 0]
    white, pale = (np.count_nonzero(tissue >= level) for level in (CLIPPED_LEVEL, _PALE_LEVEL))
    return bool(white > max(_MOST_WHITE * len(tissue), _MOST_WHITE_PER_PALE * (pale - white)))
