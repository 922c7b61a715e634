"""Galera and Group Replication. Each member starts with the same empty database."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from .mysql import MySQL
from .ports import HOST
from .process import Group, until

GALERA_PROVIDER = Path("/usr/lib/galera/libgalera_smm.so")


class _Members(Group):
    members: list[MySQL]

    @property
    def addresses(self) -> list[str]:
        return [member.address for member in self.members]

    def start(self) -> Self:
        for member in self.members:
            if not member.running:
                member.start()
        return self


class Galera(_Members):
    """MariaDB nodes with one server_id. With `gtids`, they number transactions alike."""

    def __init__(self, size: int = 2, *, gtids: bool = False, flags: Sequence[str] = ()) -> None:
        self.members = [MySQL("mariadb") for _ in range(size)]
        self._gtids = gtids
        self._flags = flags

    def connect_members(self) -> None:
        first = ""
        for number, member in enumerate(self.members, start=1):
            address = f"{HOST}:{member.claim_port()}"
            options = (
                f"gmcast.listen_addr=tcp://{address}",
                f"ist.recv_addr={HOST}:{member.claim_port()}",
                "gcache.size=8M",
            )
            member.command += [
                "--server-id=1",
                "--wsrep-on=ON",
                f"--wsrep-provider={GALERA_PROVIDER}",
                f"--wsrep-provider-options={';'.join(options)}",
                f"--wsrep-node-address={address}",
                f"--wsrep-cluster-address=gcomm://{first}",
                f"--wsrep-sst-receive-address={HOST}:{member.claim_port()}",
                "--innodb-autoinc-lock-mode=2",
                *self._flags,
            ]
            if self._gtids:
                member.command += [
                    "--wsrep-gtid-mode=ON",
                    "--wsrep-gtid-domain-id=100",
                    f"--gtid-domain-id={number}",
                ]
            member.stop()
            # Under root, the rsync that transfers the state runs as nobody.
            for path in member.directory, *member.directory.rglob("*"):
                path.chmod(0o777)
            first = first or address
        for member in self.members:
            self._await_synced(member.start())

    @staticmethod
    def _await_synced(member: MySQL) -> None:
        state = "SHOW STATUS LIKE 'wsrep_local_state_comment'"
        until(lambda: member.sql(state)[0][1] == "Synced", 60, f"{member.address} to join")
        member.end_session()


class ReplicationGroup(_Members):
    """MySQL 8.4 members. The first is the primary, unless all are."""

    def __init__(self, size: int = 2, *, single_primary: bool = True) -> None:
        self.members = [MySQL("mysql-8.4", gtids=True) for _ in range(size)]
        addresses = [f"{HOST}:{member.claim_port()}" for member in self.members]
        name = uuid.uuid4()
        for member, address in zip(self.members, addresses, strict=True):
            member.command += [
                "--plugin-load-add=group_replication.so",
                f"--report-host={HOST}",
                f"--group-replication-group-name={name}",
                f"--group-replication-local-address={address}",
                f"--group-replication-group-seeds={','.join(addresses)}",
                f"--group-replication-single-primary-mode={int(single_primary)}",
                "--group-replication-start-on-boot=OFF",
            ]

    def connect_members(self) -> None:
        for member in self.members:
            member.sql(
                f"SET GLOBAL group_replication_bootstrap_group = {int(member is self.members[0])}",
                "START GROUP_REPLICATION USER = 'root', PASSWORD = ''",
                "SET GLOBAL group_replication_bootstrap_group = OFF",
            )
            self._await_online(member)

    @staticmethod
    def _await_online(member: MySQL) -> None:
        online = (
            "SELECT 1 FROM performance_schema.replication_group_members"
            " WHERE MEMBER_ID = @@server_uuid AND MEMBER_STATE = 'ONLINE'"
        )
        until(lambda: member.sql(online), 60, f"{member.address} to join")
