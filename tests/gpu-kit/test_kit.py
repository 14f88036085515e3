"""Tests the packed kit, which TILEKILN_KIT names, on the simulator. This Python must have no PyTorch."""

import json
import os
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from kit import batch
from kit.figures import figures

KIT = Path(os.environ["TILEKILN_KIT"])

# The first has many launches. The second has none, but needs a device that works.
LAUNCHES, NO_LAUNCH = "five::bias_gelu_views", "five::bad_shapes_write_nothing"

WORKER = """
import json, os, sys, time
for item in sys.argv[1:]:
    if item == "crash": os.abort()
    if item == "hang": time.sleep(600)
    if item == "quit": sys.exit(0)
    spoiled = "fail" in sys.argv[1 : sys.argv.index(item) + 1]
    print(json.dumps({"item": item, **({"failure": "sticky"} if spoiled else {"result": {}})}), flush=True)
"""

# It works only as memcheck, and then objects to any process that runs a certain case.
SANITIZER = f"""#!/bin/sh
[ "$2" = memcheck ] || {{ echo "========= Device not supported"; exit 99; }}
shift 6
said=$("$@")
echo "$said"
case $said in *{LAUNCHES}*) echo "========= Invalid read" && exit 99 ;; esac
"""


class Kit(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (self.folder / "python3").chmod(0o755)

    def check(self, arguments, status, **settings):
        """Run the kit, and give its table, its JSON and its outcomes by item."""
        environment = {**os.environ, "PATH": f"{self.folder}:/usr/bin:/bin", **settings}
        command = [KIT / "run", "--patience=200", "--budget=2000", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=environment, text=True, capture_output=True, check=False)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        text, data = ((self.folder / "gpu-kit-report" / name).read_text() for name in ("report.txt", "report.json"))
        self.assertIn(text, done.stdout)
        report = json.loads(data)
        return text, report, {outcome["item"]: outcome for stage in report["stages"].values() for outcome in stage}

    def assert_outcome(self, outcome, status, reason=""):
        self.assertEqual(outcome["status"], status, outcome)
        self.assertIn(reason, outcome["reason"])

    def test_every_tile_is_right_and_absent_peers_are_listed(self):
        text, report, outcomes = self.check(["--only=timing", "--only=peers"], 3)
        self.assertTrue(report["simulated"] and text.startswith("SIMULATED") and "meaningless" in report["warning"])
        for outcome in report["stages"]["timing"]:
            self.assert_outcome(outcome, "passed")
        self.assertEqual(len(report["stages"]["timing"]), 2 + 2 * (9 * 4 + 2 * 3 + 7) + (5 * 5 + 2 * 4 + 11) + 3)
        self.assertEqual({figure["verdict"] for figure in report["figures"] if figure["aim"]}, {"simulated"})
        self.assertEqual({outcome["status"] for outcome in report["stages"]["peers"]}, {"not run"})
        self.assert_outcome(outcomes["matmul/f16/24x48x40/pytorch/cublas"], "not run", "No module named 'torch'")
        self.assertIn("NOT RUN in peers: 19 of pytorch", text)

    def test_a_lost_device_fails_one_case_and_the_rest_run(self):
        arguments = ["--only=conformance", f"--match={LAUNCHES}", f"--match={NO_LAUNCH}"]
        text, _, outcomes = self.check(arguments, 1, TILEKILN_SIM_LOSE_AT_LAUNCH="2", TILEKILN_SIM_CAPABILITY="7.5")
        self.assert_outcome(outcomes[f"cuda:sm_75::{LAUNCHES}"], "failed", "is lost")
        self.assert_outcome(outcomes[f"cuda:sm_80::{LAUNCHES}"], "not run", "sm_80 needs 8.0")
        for item in f"cuda:sm_75::{NO_LAUNCH}", f"wgpu:core::{LAUNCHES}", f"cpu:x86-64-v2::{LAUNCHES}":
            self.assert_outcome(outcomes[item], "passed")
        self.assertIn(f"FAILED in conformance: cuda:sm_75::{LAUNCHES}", text)

    def test_the_sanitizer_blames_the_right_case(self):
        (self.folder / "compute-sanitizer").write_text(SANITIZER)
        (self.folder / "compute-sanitizer").chmod(0o755)
        _, _, outcomes = self.check(["--only=sanitizer", f"--match=80::{LAUNCHES}", f"--match=80::{NO_LAUNCH}"], 1)
        self.assert_outcome(outcomes[f"memcheck cuda:sm_80::{LAUNCHES}"], "failed", "Invalid read")
        self.assert_outcome(outcomes[f"memcheck cuda:sm_80::{NO_LAUNCH}"], "passed")
        self.assert_outcome(outcomes[f"racecheck cuda:sm_80::{NO_LAUNCH}"], "not run", "Device not supported")

    def test_a_clean_run_succeeds(self):
        _, _, outcomes = self.check(["--only=conformance", f"--match=cuda:sm_80::{NO_LAUNCH}"], 0)
        self.assertEqual(list(outcomes), [f"cuda:sm_80::{NO_LAUNCH}"])

    def test_no_gpu_is_no_success(self):
        text, _, outcomes = self.check(["--match=sm_80"], 3, TILEKILN_SIM_DEVICES="0")
        self.assertEqual({outcome["status"] for outcome in outcomes.values()}, {"not run"})
        self.assertIn("NOT RUN in timing", text)

    def test_a_spent_budget_lists_what_it_cut(self):
        text, report, _ = self.check(["--budget=1e-9"], 3)
        self.assertEqual({outcome["reason"] for outcome in report["stages"]["conformance"]}, {batch.CUT})
        self.assertIn(batch.CUT, text)

    def test_the_folder_is_under_50_mb(self):
        self.assertLess(sum(path.stat().st_size for path in KIT.rglob("*")), 50e6)

    def test_packing_spares_another_folder(self):
        command = [Path(__file__).with_name("pack"), self.folder, "a", "b", "c"]
        self.assertIn("is not a GPU kit", subprocess.run(command, text=True, capture_output=True, check=False).stderr)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["python3"])


class Batches(unittest.TestCase):
    def check(self, items, budget, patience, expected):
        worker = batch.Worker(lambda items: [sys.executable, "-S", "-c", WORKER, *items])
        outcomes = batch.run(worker, items, batch.Limits(time.monotonic() + budget, patience))
        self.assertEqual(
            [(outcome.item, outcome.reason) for outcome in outcomes], list(zip(items, expected, strict=True))
        )

    def test_no_item_stops_the_rest(self):
        expected = ["sticky", "", "crashed: Aborted", "the process ended with status 0", "hung: no answer in 3 s", ""]
        self.check(["fail", "a", "crash", "quit", "hang", "b"], 600, 3, expected)

    def test_the_budget_ends_an_item_that_is_running(self):
        self.check(["hang", "a"], 0.3, 600, [batch.CUT, batch.CUT])


class Aims(unittest.TestCase):
    def test_each_figure_has_its_own_baseline(self):
        times = {
            "copy/4000": 1.0,
            "softmax/f32/10x100/sm_75/default": 1.25,
            "matmul/f16/8x8x8/sm_80/default": 2.0,
            "matmul/f16/8x8x8/triton/a": 1.0,
            "matmul/f16/8x8x8/triton-sm_80/a": 1.9,
            "matmul/f16/8x8x8/triton-sm_80/b": 9.0,
            "attention/f16/1x8x64/sm_80/default": 1.0,
        }
        results = {item: {"seconds": seconds} for item, seconds in times.items()}
        results["launch/1"] = {"seconds": 3.0, "seconds_in_context": 2.2, "seconds_bare": 2.0}
        found = figures([batch.Outcome(item, "passed", "", result) for item, result in results.items()], False)
        judged = [(figure.ratio and round(figure.ratio, 6), figure.verdict) for figure in found if figure.aim]
        self.assertEqual(judged, [(1.5, "missed"), (1.1, "met"), (0.8, "missed"), (0.95, "met"), (None, "no baseline")])

    def test_hopper_is_held_to_both_peers_and_decoding_to_the_fastest_sum(self):
        times = {
            "matmul/f16/8x8x8/sm_90a/default": 1.0,
            "matmul/f16/8x8x8/pytorch/cublas": 0.95,
            "matmul/f16/8x8x8/triton/a": 0.99,
            "attention/f16/1x8x128/sm_90a/default": 1.0,
            "attention/f16/1x8x128/pytorch/eager": 0.5,
            "attention/f16/1x8x128/pytorch/flash": 1.5,
            "sum/f32/200/pytorch/eager": 1.0,
            "decode/f32/1x10x10/sm_90a/default": 1.25,
        }
        outcomes = [batch.Outcome(item, "passed", "", {"seconds": seconds}) for item, seconds in times.items()]
        judged = [f"{figure.baseline} {figure.verdict}" for figure in figures(outcomes, False) if figure.aim]
        self.assertEqual(judged, ["cublas met", "triton missed", "flash met", "triton no baseline", "read missed"])


if __name__ == "__main__":
    unittest.main()
