"""Wires for the formats that litellm translates. Importing any module of this package takes seconds.

litellm only converts values here. It is handed no key and no address and opens no connection, so its environment keys,
`os.environ/` expansion, retries and clients play no part.
"""

import os

# litellm reads these as it is imported. Without them it loads `.env` and fetches its catalogues.
os.environ.update(LITELLM_MODE="PRODUCTION", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="True")
