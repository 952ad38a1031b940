import os
import socket
import subprocess
import sys

from nearshot.workbench import load_run

from support import ROOT, assert_equal


def test_two_processes_train_the_weights_that_one_does(nearshot):
    command = ["train", str(ROOT / "examples" / "linear_attention.toml"), "--steps", "20"]
    command += ["--precision", "float64", "--seeds", "[0, 1]", "--reports", "2", "--clip", "0.1"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    shared = subprocess.run(
        [*launch, "-m", "nearshot", *command, "-o", "shared"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback},
        capture_output=True,
        text=True,
    )
    assert shared.returncode == 0, shared.stderr
    assert shared.stdout.count("test_loss") == 1

    assert nearshot(*command, "-o", "alone").status == 0
    for seed in (0, 1):
        ours, expected = (load_run(folder, seed).state_dict() for folder in ("shared", "alone"))
        for name in expected:
            assert_equal(ours[name], expected[name], 1e-9)
