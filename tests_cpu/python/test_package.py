import ctypes
from pathlib import Path

import ndgraph

FOLDER = Path(ndgraph.__file__).parent
# The loader would share this one between any two copies of libstdc++, and their locales would then crash.
LOCALE_SYMBOL = "_ZNSt8numpunctIcE2idE"


def test_the_engine_shares_no_symbol_with_the_hosts_libraries():
    engine = ctypes.CDLL(str(FOLDER / "libndgraph.so"))
    assert hasattr(engine, "ndg_version")
    assert hasattr(ctypes.CDLL("libstdc++.so.6"), LOCALE_SYMBOL)
    for symbol in (LOCALE_SYMBOL, "__cxa_throw", "dnnl_version", "mz_zip_end"):
        assert not hasattr(engine, symbol)
