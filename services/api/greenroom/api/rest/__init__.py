"""The REST routes have a folder for each noun of `operations/`. `routers.py` lists the routers that are served."""
