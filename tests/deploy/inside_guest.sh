#!/bin/bash
# Runs in a guest that has booted with the packages' units. Each line of output is a finding.
url=http://127.0.0.1:7470

of() { systemctl show -P "$2" "saccade-$1"; }
capabilities() { sed -n 's/^CapEff:\t//p' "/proc/$(of "$1" MainPID)/status"; }
patiently() {
	for _ in {1..120}; do
		"$@" && return
		sleep 1
	done
	echo "gave up on: $*"
	exit 1
}
has_names() { saccade report $url --format json "$@" 2>/dev/null | grep -q '"dense_faults"'; }
is_up_since() { [[ $(of "$1" MainPID) != "$2" && $(of "$1" ActiveState) == active ]]; }
has_beaten_since() { [[ $(of "$1" WatchdogTimestampMonotonic) != "$2" ]]; }

trap 'journalctl -q -o cat -t saccade-agent -t saccade-collector | sed "s/^/# /"' EXIT
systemctl is-active -q saccade-agent || exit 1
systemd-run -q --uid=nobody --unit=work -p PrivateTmp=yes /usr/local/bin/turns 3600
for unit in agent collector; do
	echo "$unit state $(of $unit ActiveState) $(stat -c %U "/proc/$(of $unit MainPID)")"
	echo "$unit exposure $(systemd-analyze security saccade-$unit | grep -o 'service: [0-9.]*' | cut -d' ' -f2)"
	echo "$unit capabilities $(capabilities $unit)"
done
echo "kernel paranoid $(</proc/sys/kernel/perf_event_paranoid)"
patiently has_names
echo "first report $(saccade report $url --service work --format json | tr -d '\n')"
echo "first leaves $(saccade report $url --service work --by leaf --format json | tr -d '\n')"

echo 'rate: fast' >>/etc/saccade/agent.yml
pid=$(of agent MainPID)
systemctl reload saccade-agent 2>/dev/null
echo "bad reload $? $(of agent ActiveState) $(($(of agent MainPID) == pid))"
sed -i '$s/.*/label: {env: reloaded}/' /etc/saccade/agent.yml
systemctl reload saccade-agent saccade-collector
patiently has_names --label env=reloaded
echo "good reload $(($(of agent MainPID) == pid))"

echo 2 >/proc/sys/kernel/perf_event_paranoid
for unit in agent collector; do
	pid=$(of $unit MainPID)
	kill -KILL "$pid"
	patiently is_up_since $unit "$pid"
	echo "$unit killed $(of $unit NRestarts)"
done
echo "agent least $(capabilities agent)"
patiently has_names --since "$(date -u +%FT%TZ)"

for unit in agent collector; do
	patiently has_beaten_since $unit "$(of $unit WatchdogTimestampMonotonic)"
done
systemctl stop work
pid=$(of collector MainPID)
kill -STOP "$pid"
patiently is_up_since collector "$pid"
echo "collector hung $(of collector NRestarts) $(of agent NRestarts)"
echo "backup status $(saccade-collector backup --data /var/lib/saccade-collector /tmp/copy 2>/dev/null; echo $?)"
systemctl stop saccade-agent saccade-collector
echo "both stopped $(of agent Result) $(of collector Result)"
