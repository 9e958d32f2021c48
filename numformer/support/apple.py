"""On an M4, Apple's BLAS sets the processor's error flags in products that are perfectly fine."""

import sys
import warnings

import numpy as np


def silence_false_matmul_warnings() -> None:
    """Only where a product of two identity matrices is flagged, so that the flags mean nothing."""
    if sys.platform.startswith("darwin") and _flags_a_right_product():
        warnings.filterwarnings("ignore", ".* encountered in matmul", RuntimeWarning)


def _flags_a_right_product() -> bool:
    try:
        with np.errstate(all="raise"):
            for dtype in (np.float32, np.float64):
                np.matmul(np.eye(64, dtype=dtype), np.eye(64, dtype=dtype))  # 14 x 14 is spared
    except FloatingPointError:
        return True
    return False
