"""One-node pools of real Slurm and HTCondor, which belong to the tests and listen on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def listening_hosts(*processes):
    hosts = set()
    for each in (each for top in processes for each in (top, *top.children(recursive=True))):
        with suppress(psutil.NoSuchProcess):
            hosts |= {c.laddr.ip for c in each.net_connections() if c.status == "LISTEN"}
    return hosts


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Pool:
    """Commands reach it only through `environment`, so a site's own batch system is left alone."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.daemons = folder, stack, []
        self.environment = dict(os.environ)

    @classmethod
    @contextmanager
    def running(cls):
        if missing := [name for name in cls.programs if not shutil.which(name)]:
            pytest.skip(f"{missing[0]} is not on the PATH")
        # Short, since it holds Unix sockets.
        with tempfile.TemporaryDirectory(prefix="pool") as folder, ExitStack() as stack:
            Path(folder).chmod(0o755)
            pool = cls(Path(folder), stack)
            pool.start()
            assert listening_hosts(*pool.daemons) == {"127.0.0.1"}
            yield pool

    def daemon(self, *command):
        log = self.stack.enter_context((self.folder / f"{command[0]}.out").open("w"))
        process = psutil.Popen(
            list(map(str, command)), env=self.environment, stdout=log, stderr=log
        )
        self.stack.callback(process.wait, 120)
        self.stack.callback(process.send_signal, self.stop_signal)
        self.daemons.append(process)

    def ask(self, *command, check=True):
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()


class Slurm(Pool):
    name, stop_signal = "slurm", 15
    programs = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey")
    short_time = "00:01:00"
    queued_option = 'job_extra_directives=["--begin=now+5"]'

    def start(self):
        host, folder, user = socket.gethostname(), self.folder, getpass.getuser()
        if socket.gethostbyname(host) != "127.0.0.1":
            pytest.skip("Slurm listens at the address of the host's name, which is not loopback")
        short = host.partition(".")[0]
        self.environment["SLURM_CONF"] = str(folder / "slurm.conf")
        (folder / "slurm.conf").write_text(f"""
            ClusterName=tests
            SlurmctldHost={short}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser={user}
            SlurmdUser={user}
            AuthInfo=socket={folder}/munge
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            SlurmdParameters=config_overrides
            MailProg=/bin/true
            KillWait=20
            NodeName={short} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
            PartitionName=all Nodes=ALL Default=YES
        """)
        self.ask("mungekey", "--create", f"--keyfile={folder}/key")
        files = (f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed"))
        self.daemon("munged", "--foreground", f"--socket={folder}/munge", *files)
        wait_for((folder / "munge").exists)
        self.daemon("slurmctld", "-D")
        self.daemon("slurmd", "-D")
        wait_for(lambda: self.ask("sinfo", "--noheader", "--format=%T", check=False) == "idle")
        self.stack.callback(self.clear)

    def jobs(self):
        return self.ask("squeue", "--noheader", "--format=%i").split()

    def cancel(self, job):
        self.ask("scancel", job)

    def submit(self, script):
        return self.ask("sbatch", "--parsable", "--mem=2G", "--output=job.out", script)

    def clear(self):
        self.ask("scancel", "--partition=all")
        wait_for(lambda: not self.jobs())


class HTCondor(Pool):
    name, stop_signal = "htcondor", 3
    programs = ("condor_master", "condor_submit")
    short_time = "00:00:40"
    queued_option = 'job_extra_directives={"requirements":"time() > QDate + 5"}'

    def start(self):
        if os.geteuid() == 0:
            pytest.skip("HTCondor takes no jobs from root")
        folder = self.folder
        for name in ("log", "spool", "execute"):
            (folder / name).mkdir()
        self.environment["CONDOR_CONFIG"] = str(folder / "config")
        (folder / "config").write_text(f"""
            RELEASE_DIR = {Path(shutil.which("condor_master")).resolve().parents[1]}
            LOCAL_DIR = {folder}
            LOCAL_CONFIG_DIR =
            LOCK = $(LOG)
            RUN = $(LOG)
            DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
            NETWORK_INTERFACE = 127.0.0.1
            BIND_ALL_INTERFACES = False
            ENABLE_IPV6 = False
            CONDOR_HOST = 127.0.0.1
            COLLECTOR_HOST = 127.0.0.1:{free_port()}
            USE_SHARED_PORT = False
            CONDOR_DEVELOPERS = NONE
            CONDOR_DEVELOPERS_COLLECTOR = NONE
            SEC_DEFAULT_AUTHENTICATION = REQUIRED
            SEC_DEFAULT_AUTHENTICATION_METHODS = FS
            ALLOW_READ = {getpass.getuser()}@*
            ALLOW_WRITE = $(ALLOW_READ) condor@*
            ALLOW_DAEMON = $(ALLOW_WRITE)
            ALLOW_NEGOTIATOR = $(ALLOW_WRITE)
            ALLOW_ADMINISTRATOR = $(ALLOW_WRITE)
            NUM_CPUS = 4
            MEMORY = 16000
            use FEATURE : PartitionableSlot
            STARTD_DETECT_GPUS =
            FILETRANSFER_PLUGINS =
            DOCKER =
            SINGULARITY =
            RUNBENCHMARKS = False
            NEGOTIATOR_INTERVAL = 1
            NEGOTIATOR_CYCLE_DELAY = 1
            NEGOTIATOR_MIN_INTERVAL = 1
            SCHEDD_INTERVAL = 1
            SCHEDD_MIN_INTERVAL = 1
            UPDATE_INTERVAL = 2
            PERIODIC_EXPR_INTERVAL = 1
            MachineMaxVacateTime = 20
        """)
        self.daemon("condor_master", "-f")
        wait_for(lambda: self.ask("condor_status", "-af", "Name", check=False))
        wait_for(lambda: self.ask("condor_q", check=False))

    def jobs(self):
        return self.ask("condor_q", "-af", "ClusterId").split()

    def cancel(self, job):
        self.ask("condor_rm", job)

    def submit(self, script):
        Path("job.sub").write_text(
            f"executable = {script}\ngetenv = True\nshould_transfer_files = NO\n"
            "request_memory = 2GB\noutput = job.out\nerror = job.out\nqueue\n"
        )
        return self.ask("condor_submit", "-terse", "job.sub").split()[0]
