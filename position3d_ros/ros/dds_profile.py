"""Large clouds need a Fast DDS profile, which is chosen here unless the user has configured Fast DDS.

The launch file runs in the system's Python, so this module imports only the standard library.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

# Fast DDS 2 (up to Jazzy) reads the first variable, and Fast DDS 3 reads the second.
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_TRANSPORTS_VARIABLE = "FASTDDS_BUILTIN_TRANSPORTS"
_DEFAULT_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")  # read from the working directory
_SHARED_MEMORY = Path("/dev/shm")
_SEGMENTS_NEEDED = 4  # one for each process that is launched, and one to spare for the rest of the robot


def profile_variables(config: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to `environment`, which name one of the profiles in the folder `config`.

    There are none if the user has chosen a profile or transports, or if shared memory is too small for the profile,
    as it is in a container with Docker's default of 64 MB.
    """
    if any(environment.get(name) for name in (*_PROFILE_VARIABLES, _TRANSPORTS_VARIABLE)):
        return {}
    if any(Path(name).exists() for name in _DEFAULT_FILES):
        return {}
    # Humble adds a loopback transport to a profile's own, so a profile with UDP would still reach the network.
    confined = environment.get("ROS_DISTRO") == "humble" and environment.get("ROS_LOCALHOST_ONLY") == "1"
    profile = config / ("fastdds_localhost.xml" if confined else "fastdds.xml")
    if not _SHARED_MEMORY.is_dir() or shutil.disk_usage(_SHARED_MEMORY).free < _SEGMENTS_NEEDED * _segment_size(
        profile
    ):
        return {}
    return dict.fromkeys(_PROFILE_VARIABLES, str(profile))


def _segment_size(profile: Path) -> int:
    return int(ElementTree.parse(profile).findtext(".//{*}segment_size", "0"))
