"""A throwaway PostgreSQL server, from the machine's own binaries."""

import os
import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg


def binaries():
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1].parent if found else None


class Server:
    """It listens on a socket in its own folder, and on no port."""

    def __init__(self, durable=True):
        self._durable = durable

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pg"))
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync", "--locale=C.UTF-8")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-c listen_addresses= -k {self.folder} -c max_connections=200 -c fsync={self._durable}"
        self._run("pg_ctl", "start", "-w", "-l", str(self.folder / "log"), "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)

    def url(self, database):
        return f"postgresql://test@/{database}?host={self.folder}"

    def new_database(self):
        name = f"d{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments, check=True):
        command = [binaries() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=check, capture_output=True)


@contextmanager
def pgbouncer(server, pool_size):
    """In transaction mode, on a socket in the server's folder. Yields what to add to the server's URLs."""
    settings = server.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n* = host={server.folder} user=test\n[pgbouncer]\nlisten_addr=\nlisten_port=6432\n"
        f"unix_socket_dir={server.folder}\nauth_type=any\npool_mode=transaction\ndefault_pool_size={pool_size}\n"
        "max_client_conn=1000\nserver_login_retry=1\n"
    )
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    with subprocess.Popen([program, "-q", settings], user=server.user) as running:
        try:
            while running.poll() is None and not (server.folder / ".s.PGSQL.6432").exists():
                time.sleep(0.05)
            yield "&port=6432"
        finally:
            running.kill()
            (server.folder / ".s.PGSQL.6432").unlink(missing_ok=True)
