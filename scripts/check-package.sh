#!/usr/bin/env bash
# Installs Slipway into an empty folder as a user would, and uses it there. Usage: check-package.sh [tarball|git]
# `git` installs the last commit. Where micromamba is at hand, the demo runs on Node 24.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
export SLIPWAY_HOME=$folder/home SLIPWAY_PORT=0 SLIPWAY_TRUST_LOCAL_USERS=1
unset TEMPORAL_ADDRESS TEMPORAL_PROFILE
slipway=$folder/user/node_modules/.bin/slipway
trap '[ ! -x "$slipway" ] || "$slipway" down >/dev/null; rm -rf "$folder"' EXIT

cd "$repository"
version=$(node -p "require('./package.json').version")
compiler=$(node -p "'typescript@' + require('./package.json').devDependencies.typescript")
case ${1:-tarball} in
  tarball) npm pack --silent --pack-destination "$folder" >/dev/null && package=$folder/slipway-$version.tgz ;;
  git) package=git+file://$repository#$(git rev-parse HEAD) ;;
  *) echo "Usage: $0 [tarball|git]" >&2 && exit 2 ;;
esac

mkdir "$folder/user"
cd "$folder/user"
echo '{"private": true, "type": "module"}' >package.json
npm install --prefer-offline --no-audit --no-fund "$package" "$compiler" @types/node@20

[ "$("$slipway" --version)" = "$version" ]
"$slipway" completion bash | bash -n

cp "$repository/test/package/provision.ts" .
npx tsc --strict --module nodenext --target es2023 --types node provision.ts
node provision.js
"$slipway" down

if command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$folder/node24" --override-channels -c conda-forge nodejs=24
  "$folder/node24/bin/node" --version
  "$folder/node24/bin/node" "$slipway" demo
else
  echo 'The demo runs on this Node only: micromamba is not on PATH.'
  "$slipway" demo
fi
