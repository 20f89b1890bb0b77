"""Measures the duration, model request size and memory usage of Eval runs."""

import asyncio
import statistics

import psutil
import yaml

from benchmarks import workload
from benchmarks.environment import create_harness, print_measurement, record_duration
from storage.embedded_postgres import EmbeddedPostgres


def format_durations(durations):
    """Format the median of `durations`, in seconds, followed by each sample."""
    return f"{statistics.median(durations):.2f} s ({', '.join(f'{duration:.2f}' for duration in durations)})"


def format_memory_usage(*processes):
    """Format the total resident memory of `processes` in megabytes."""
    return f"{sum(psutil.Process(process.pid).memory_info().rss for process in processes) / 1e6:.0f} MB"


async def measure_cold_start(harness, workspace):
    """Print the duration of `evaldesk run` when it must first start or create the embedded database."""
    (harness.directory / "workload.yaml").write_text(
        yaml.safe_dump({**workspace, "evals": workspace["evals"][:1]})
    )
    await harness.run_cli("import", "workload.yaml", "--publish", DATABASE_URL="")
    for label, arguments in (
        ("evaldesk run, embedded database stopped", ["Workload"]),
        ("evaldesk run --file, a new database", ["--file", "workload.yaml"]),
    ):
        durations = []
        for _ in range(3):
            EmbeddedPostgres(harness.directory / "home").stop_server()
            with record_duration(durations):
                assert (await harness.run_cli("run", *arguments, DATABASE_URL="")).exit_code == 0
        print_measurement(label, format_durations(durations))
    EmbeddedPostgres(harness.directory / "home").delete_cluster()


async def main():
    async with create_harness() as harness:
        await harness.start_app(serve=False, EVALDESK_MODEL_PATIENCE="")
        await measure_cold_start(harness, await workload.import_workload(harness))

        server = await harness.start_process("serve")
        harness.model.calls.clear()
        print_measurement(
            "50 simulations on a running server",
            format_durations([await workload.measure_run(harness) for _ in range(3)]),
        )
        request_sizes = [call["bytes"] for call in harness.model.calls if call["role"] != "agent"]
        print_measurement(
            "Customer and judge, for each simulation",
            f"{len(request_sizes) / 150:.2f} calls, {sum(request_sizes) / 150:.0f} bytes",
        )
        print_measurement(
            "500 trials at once",
            format_durations([await workload.measure_run(harness, repeat=10) for _ in range(3)]),
        )
        background_run = asyncio.create_task(workload.measure_run(harness, repeat=30))
        await asyncio.sleep(1.5)
        print_measurement(
            "One reply and its verdict (floor 1.0 s), behind 1,500 trials",
            format_durations([await workload.measure_run(harness, "One") for _ in range(3)]),
        )
        await background_run

        memory_samples = [format_memory_usage(server)]
        harness.model.latency_seconds = 0.05
        for _ in range(4):
            await workload.measure_run(harness, repeat=50)
            harness.model.calls.clear()
            memory_samples.append(format_memory_usage(server))
        print_measurement("Memory of serve, then after each 2,500 trials", ", ".join(memory_samples))
        server.terminate()
        await server.wait()

        harness.model.latency_seconds = 0.5
        processes = [await harness.start_process("serve", "--no-worker")]
        for worker_label in ("one worker", "two workers"):
            processes.append(await harness.start_process("work"))
            print_measurement(
                f"2,000 trials, a web process and {worker_label}",
                f"{await workload.measure_run(harness, repeat=40):.1f} s, {format_memory_usage(*processes)}",
            )
            harness.model.calls.clear()
