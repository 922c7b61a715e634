"""Fills the cache before the tests need it, and says what this machine must leave out."""

import argparse
import os
import sys

from . import clients, downloads, history, kafka, mysql, newest


def leave_out(what: str, reason: downloads.UnavailableError) -> None:
    if os.environ.get("CI") == "true":
        sys.exit(f"Cannot test {what}: {reason}. With CI=true nothing may be left out.")
    print(f"Leaving out {what}: {reason}.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--oracle-client", action="store_true", help="only print the prefix of Oracle's library"
    )
    parser.add_argument(
        "--newest-libraries", action="store_true", help="only print their PKG_CONFIG_PATH"
    )
    options = parser.parse_args()
    if options.newest_libraries:
        print(newest.pkg_config_path())
        return
    if options.oracle_client:
        try:
            print(downloads.conda("mysql-devel", "mysql-devel=8.4"))
        except downloads.UnavailableError as reason:
            leave_out("the build on Oracle's client library", reason)
        return
    kafka.storage_template()
    clients.node_modules()
    clients.go_reader()
    for version in mysql.VERSIONS:
        try:
            mysql.data_template(version)
        except downloads.UnavailableError as reason:
            leave_out(version, reason)
    try:
        history.binary_of(history.BEFORE_THE_CORES)
    except downloads.UnavailableError as reason:
        leave_out("the upgrade from an earlier binary", reason)


if __name__ == "__main__":
    main()
