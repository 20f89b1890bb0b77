"""Runs the speed benchmarks named as arguments, or all of them. `make bench` passes the names in ONLY."""

import asyncio
import sys
from importlib import import_module

for module_name in sys.argv[1:] or ("runs", "webhook_latency", "scale", "retrieval"):
    print(f"\n{module_name}", flush=True)
    asyncio.run(import_module(f"benchmarks.{module_name}").main())
