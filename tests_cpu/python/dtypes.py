"""Every dtype that an array may have."""

import ml_dtypes
import numpy as np

NUMERIC = [np.dtype(each) for each in (*"?efdbhilBHIL", ml_dtypes.bfloat16)]
DTYPES = [*NUMERIC, np.dtype(np.str_)]
