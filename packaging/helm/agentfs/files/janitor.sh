#!/bin/sh
# Usage: janitor.sh PODS_DIRECTORY SECONDS
# Detaches the agentfs mounts of pods whose daemon has died, since the kubelet cannot remove their volumes.
# A mount must be dead twice running: a sidecar that restarts clears its own.
export LC_ALL=C
trap 'exit 0' TERM
before=
while :; do
	dead=
	while read -r id path; do
		case $path in "$1"/*) ;; *) continue ;; esac
		timeout -s KILL 5 stat --file-system "$path" 2>&1 | grep -q 'endpoint is not connected$' || continue
		dead="$dead <$id $path>"
		case $before in *"<$id $path>"*) umount --lazy --no-canonicalize "$path" && echo "detached $path" ;; esac
	done <<-END
		$(findmnt --list --noheadings --types fuse.agentfs --output ID,TARGET)
	END
	before=$dead
	sleep "$2" &
	wait $!
done
