"""Real servers on loopback, for the tests and the benchmarks: PostgreSQL, S3 and a Ray cluster of several nodes."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil
from pyarrow import fs

from mmt_ray.search.runtime import PRIVATE_ENVIRONMENT

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


class NotInstalled(Exception):
    pass


def wait_until(condition, seconds=120, what="a condition"):
    """Return the condition's first true value. The limit only keeps a hang from lasting for ever."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return value


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def succeeds(action, *errors):
    try:
        action()
    except errors:
        return False
    return True


def kill_tree(pid):
    """End a process of ours, and all that it started."""
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        parent.suspend()
        family = [parent, *parent.children(recursive=True)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def processes_marked(name, value):
    """The living processes that have this in their environment. Ray's workers overwrite theirs with their title."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and process.environ().get(name) == value:
                found.append(process)
    return found


def still_alive(processes):
    alive = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


class Service:
    """Has a folder of its own, whose path is short enough for sockets."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="mmt-", dir="/tmp"))
        self.processes = []
        try:
            self.set_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                kill_tree(process.pid)
                process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def spawn(self, *command, **options):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, cwd=self.folder, **options)
        self.processes.append(process)
        return process


class Postgres(Service):
    def set_up(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        initdb = shutil.which("initdb", path=os.pathsep.join([*map(str, debian), os.environ["PATH"]]))
        if not initdb:
            raise NotInstalled("PostgreSQL is not installed (apt-get install postgresql)")
        self.bin, [self.port], self.password = Path(initdb).parent, free_ports(1), secrets.token_hex(12)
        self.environment = {"PGPASSWORD": self.password}
        self.user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        (self.folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(self.folder, "nobody")
        options = ["-U", "mmt", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync"]
        assert self.spawn(initdb, "-D", "data", *options, **self.user).wait() == 0
        self.start()

    def start(self):
        self.server = self.spawn(
            self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", **self.user
        )
        from psycopg import OperationalError

        wait_until(lambda: succeeds(lambda: self.connect().close(), OperationalError), what="PostgreSQL")

    def crash(self):
        self.server.send_signal(signal.SIGQUIT)
        self.server.wait()

    def __exit__(self, *_):
        if hasattr(self, "server"):
            self.crash()  # which frees its shared memory
        super().__exit__()

    def connect(self):
        import psycopg  # a GPU host runs the CUDA tests without it

        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="mmt", password=self.password, dbname="postgres", autocommit=True
        )

    def new_database(self):
        """The URL, without the password, of an empty database."""
        name = f"store_{secrets.token_hex(4)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://mmt@127.0.0.1:{self.port}/{name}"


class S3(Service):
    def set_up(self):
        weed = shutil.which("weed", path=os.pathsep.join([str(ROOT / ".venv/seaweedfs/bin"), os.environ["PATH"]]))
        if not weed:
            raise NotInstalled("SeaweedFS is not installed (make seaweedfs, which needs micromamba)")
        key, secret = secrets.token_hex(8), secrets.token_hex(16)
        identity = {"name": "mmt", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.spawn(
            weed, "server", "-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
            "-master.telemetry=false", "-master.peers=none",
            "-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0",
            "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
            *(f"{name}={port}" for name, port in ports.items()),
        )  # fmt: skip
        self.endpoint = f"127.0.0.1:{ports['-s3.port']}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        wait_until(
            lambda: succeeds(lambda: socket.create_connection(("127.0.0.1", ports["-s3.port"])).close(), OSError),
            what="S3",
        )
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self.client = fs.S3FileSystem(
            access_key=key,
            secret_key=secret,
            endpoint_override=self.endpoint,
            scheme="http",
            region="us-east-1",
            allow_bucket_creation=True,
        )
        wait_until(lambda: succeeds(lambda: self.client.create_dir("mmt"), OSError), what="a bucket")

    def new_prefix(self):
        return f"s3://mmt/{secrets.token_hex(4)}?scheme=http&endpoint_override={self.endpoint}&region=us-east-1"

    def names(self, url):
        """The files under a prefix."""
        root = url.removeprefix("s3://").split("?")[0]
        found = self.client.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
        return sorted(info.path.removeprefix(f"{root}/") for info in found if info.is_file)


class RayCluster(Service):
    """A head that trains nothing, and workers with logical GPUs. It keeps to loopback and asks for a token."""

    def __init__(self, secrets_of_nodes=None, workers=2, cpus=1, gpus=1):
        self.given, self.count, self.size = secrets_of_nodes or {}, workers, (cpus, gpus)

    def set_up(self):
        port, dashboard, agent, self.metrics_port = free_ports(4)
        self.address, self.url = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
        self.environment = PRIVATE_ENVIRONMENT | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)}
        """What a client needs."""
        self._node(
            BIN / "ray", "start", "--head", "--block", "--disable-usage-stats", "--num-cpus=0", "--num-gpus=0",
            f"--port={port}", f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={agent}",
            f"--metrics-export-port={self.metrics_port}", "--min-worker-port=0", "--max-worker-port=0",
            f"--temp-dir={self.folder}", f"--object-store-memory={2**28}",
        )  # fmt: skip
        wait_until(self.nodes, what="the head")
        self.workers = []
        for _ in range(self.count):
            self.add_worker()

    def _node(self, *command):
        """Each node has a cache of its own, as if it had its own disk."""
        path = os.pathsep.join([str(BIN), os.environ["PATH"]])
        own = {"HOME": str(self.folder), "PATH": path, "PYTHONPATH": str(ROOT)}
        own["MMT_RAY_CACHE"] = str(self.folder / f"cache-{len(self.processes)}")
        return self.spawn(*command, env=os.environ | self.environment | self.given | own)

    def add_worker(self):
        before = self.nodes()
        self.workers.append(self._node(sys.executable, "-m", "tests.ray_worker", self.address, *self.size))
        wait_until(lambda: self.nodes() - before, what="a worker")

    def remove_worker(self, index=0):
        worker = self.workers.pop(index)
        kill_tree(worker.pid)
        worker.wait()

    def get(self, path):
        headers = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(
            urllib.request.Request(path if "://" in path else self.url + path, headers=headers), timeout=30
        ) as answer:
            return answer.read().decode()

    def metrics(self):
        return self.get(f"http://127.0.0.1:{self.metrics_port}/metrics")

    def listed(self, kind):
        found = json.loads(self.get(f"/api/v0/{kind}?detail=1&limit=10000"))["data"]["result"]["result"]
        return [item for item in found if item["state"] == "ALIVE"]

    def nodes(self):
        try:
            return {node["node_id"] for node in self.listed("nodes")}
        except OSError:
            return set()

    def trial_actors(self):
        return [actor for actor in self.listed("actors") if actor["class_name"].endswith("Trainable")]
