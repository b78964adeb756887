"""ClickHouse and ZooKeeper on loopback, with their own configuration; see scripts/clickhouse."""
import base64
import hashlib
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1] / "build/tools"
DEBIAN_SERVER = Path(shutil.which("clickhouse-server") or TOOLS / "clickhouse-server")
CHDB = TOOLS / "libchdb.so"
ZOOKEEPER = Path("/usr/share/java/zookeeper.jar")
USER, PASSWORD = "saccade", "pa:ss w'ord"
START_SECONDS = 90

CONFIG = """<yandex>
<logger><level>warning</level><log>{folder}/server.log</log></logger>
<listen_host>127.0.0.1</listen_host>
<http_port>{port}</http_port>
<path>{folder}/data/</path>
<mark_cache_size>5368709120</mark_cache_size>
<keep_alive_timeout>10</keep_alive_timeout>
<users_config>users.xml</users_config>
{more}
</yandex>"""
REPLICATION = """<tcp_port>{tcp}</tcp_port>
<interserver_http_port>{peers}</interserver_http_port>
<interserver_http_host>127.0.0.1</interserver_http_host>
<macros><replica>{name}</replica></macros>
<zookeeper><node><host>127.0.0.1</host><port>{keeper}</port></node>
<session_timeout_ms>8000</session_timeout_ms></zookeeper>"""
TLS = """<https_port>{port}</https_port>
<openSSL><server><certificateFile>{cert}</certificateFile><privateKeyFile>{key}</privateKeyFile>
<verificationMode>none</verificationMode></server></openSSL>"""
USERS = """<yandex>
<profiles><default/></profiles>
<quotas><default/></quotas>
<users><{user}><password_sha256_hex>{digest}</password_sha256_hex>
<networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
</{user}></users>
</yandex>"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Service:
    """A process that can be killed, and started again on the same port and data."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.command: list[object] = []

    def launch(self) -> None:
        with open(self.folder / "output.log", "a") as log:
            self.process = subprocess.Popen([str(word) for word in self.command], stdout=log,
                                            stderr=log, cwd=self.folder)

    def try_once(self) -> None:
        socket.create_connection(("127.0.0.1", self.port)).close()

    def start(self) -> None:
        self.launch()
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                return self.try_once()
            except OSError:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    self.kill()
                    sys.exit(f"{self.command[0]} did not start: " + "".join(
                        log.read_text()[-2000:] for log in self.folder.glob("*.log")))
                time.sleep(0.05)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> "Service":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()


class Keeper(Service):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        (folder / "zoo.cfg").write_text(
            f"dataDir={folder}\nclientPort={self.port}\nclientPortAddress=127.0.0.1\n"
            "tickTime=1000\nadmin.enableServer=false\nforceSync=no\n")
        self.command = ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", ZOOKEEPER,
                        "org.apache.zookeeper.server.ZooKeeperServerMain", folder / "zoo.cfg"]


class Database(Service):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.address = f"127.0.0.1:{self.port}"
        self.credentials = folder / "credentials"
        self.credentials.write_text(f"{USER}:{PASSWORD}\n")

    def sql(self, text: str) -> str:
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        request = urllib.request.Request(f"http://{self.address}/", text.encode(),
                                         {"Authorization": f"Basic {login}"})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    request, timeout=600) as answer:
                return str(answer.read().decode(errors="replace").rstrip("\n"))
        except urllib.error.HTTPError as error:
            raise RuntimeError(error.read().decode(errors="replace")) from None

    def try_once(self) -> None:
        self.sql("SELECT 1")


class Debian(Database):
    def __init__(self, folder: Path, keeper: Keeper | None = None,
                 tls: tuple[Path, Path] | None = None) -> None:
        super().__init__(folder)
        self.tls_port = free_port()
        more = REPLICATION.format(tcp=free_port(), peers=free_port(), name=folder.name,
                                  keeper=keeper.port) if keeper else ""
        more += TLS.format(port=self.tls_port, cert=tls[0], key=tls[1]) if tls else ""
        (folder / "config.xml").write_text(CONFIG.format(folder=folder, port=self.port, more=more))
        (folder / "users.xml").write_text(
            USERS.format(user=USER, digest=hashlib.sha256(PASSWORD.encode()).hexdigest()))
        self.command = [DEBIAN_SERVER, f"--config-file={folder}/config.xml"]


class Current(Database):
    """It asks for no credentials."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.command = [sys.executable, Path(__file__).with_name("chdb_server.py"), CHDB,
                        folder / "data", self.port]


def store_flags(shards: list[list[Database]], database: str = "saccade") -> list[str]:
    urls = [f"clickhouse+http://{','.join(r.address for r in shard)}/{database}"
            for shard in shards]
    return [*(f"--store={url}" for url in urls),
            f"--store-credentials={shards[0][0].credentials}"]
