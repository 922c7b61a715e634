"""The fastest that a user could make by hand: no journal, no checkpoint, and no second pass."""

import functools
from pathlib import Path

from stack import Process, downloads
from stack.mysql import PASSWORD, USER

from .contestants import Contestant, Sample, Stage, cpu_seconds, time_drain

HERE = Path(__file__).parent


@functools.cache
def go_program(name: str) -> Path:
    sources = sorted(path for path in (HERE / "go").rglob("*") if path.is_file())
    digest = downloads.digest("".join(path.read_text() for path in sources))

    def build(folder: Path) -> None:
        folder.mkdir()
        downloads.run(downloads.program("go"), "build", "-C", HERE / "go", "-o", folder, "./...")

    return downloads.cached(f"bench-go-{digest}", build) / name


class HandMade(Contestant):
    name = "handmade"
    title = "go-mysql straight to Redis"
    is_peer = True
    follows = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        binlog, offset = stage.mysql.position()
        command = [go_program("handmade"), str(stage.mysql.port), USER, PASSWORD, binlog]
        command += [str(offset), stage.redis.address, stage.workload.name, stage.workload.prefix]
        self.process = Process(self.name, command)
        stage.cleanup.callback(self.process.close)

    def follow(self) -> list[Process]:
        return [self.process.start()]

    def drain(self) -> Sample:
        sample = time_drain(self.stage, self.process, self.process.launch)
        sample.cpu, sample.memory = cpu_seconds(self.process), self.process.peak_memory()
        self.process.kill()
        return sample
