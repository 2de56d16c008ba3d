"""Every dtype that an array may have."""

import ml_dtypes
import numpy as np

NUMERIC = [np.dtype(each) for each in (*"?efdbhi", np.int64, *"BHI", np.uint64, ml_dtypes.bfloat16)]
DTYPES = [*NUMERIC, np.dtype(np.str_)]
