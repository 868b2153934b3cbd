# In ~/.bashrc: eval "$(slipway completion bash)"
_slipway() {
  local IFS=$'\n'
  COMPREPLY=($(slipway __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
  if [[ ${COMPREPLY[0]-} == :files ]]; then
    COMPREPLY=()
    compopt -o default 2>/dev/null
  fi
}
complete -F _slipway slipway
