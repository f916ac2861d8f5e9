# shellcheck shell=bash
# Bash completion for agentfs and mount.agentfs. The commands and options come from --help.

# The left column of the help of the command in the arguments.
_agentfs_terms() {
	"$@" --help 2>/dev/null | awk -F '  +' '/^  [^ ]/ { print $2 }'
}

_agentfs() {
	local program=${1/#\~\//$HOME/} current=$2 previous=$3 name='' word term
	local -a words=() command=("$program")

	if [[ ${program##*/} != mount.agentfs ]]; then
		local names
		names=$(_agentfs_terms "$program")
		for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
			[[ $'\n'$names$'\n' == *$'\n'"$name$word"[$' \n']* ]] || continue
			name+="$word "
			command+=("$word")
		done
		while read -r term; do
			[[ $term == "$name"* ]] || continue
			term=${term#"$name"}
			words+=("${term%% *}")
		done <<<"$names"
	fi
	if ((${#words[@]} == 0)) && [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *" -- "* ]]; then
		while read -r term; do
			term=${term#-?, }
			if [[ $current == -* ]]; then
				words+=("${term%% *}")
			elif [[ $term =~ ^"$previous "([a-z0-9:-]+(\|[a-z0-9:-]+)+)$ ]]; then
				IFS='|' read -ra words <<<"${BASH_REMATCH[1]}"
			fi
		done < <(_agentfs_terms "${command[@]}")
	fi
	mapfile -t COMPREPLY < <(compgen -W "${words[*]}" -- "$current" | sort -u)
}

complete -o default -F _agentfs agentfs mount.agentfs
