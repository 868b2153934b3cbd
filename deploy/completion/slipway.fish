# Once: slipway completion fish > ~/.config/fish/completions/slipway.fish
function __slipway_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -e words[1]
    set -l candidates (slipway __complete -- $words "$typed" 2>/dev/null)
    if test "$candidates[1]" = :files
        __fish_complete_path "$typed"
    else
        string join \n -- $candidates
    end
end
complete -c slipway -f -a '(__slipway_complete)'
