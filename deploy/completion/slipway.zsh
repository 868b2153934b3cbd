# In ~/.zshrc, after compinit: eval "$(slipway completion zsh)"
_slipway() {
  local -a candidates
  candidates=(${(f)"$(slipway __complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if [[ ${candidates[1]} == :files ]]; then
    _files
  else
    compadd -a candidates
  fi
}
compdef _slipway slipway
