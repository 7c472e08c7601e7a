# Sourced. `make_once FOLDER STEP` runs a step that fills $work, then gives that folder its name at once, so that nobody
# sees half of it.
make_once() (
  local folder=$1 step=$2
  [ ! -e "$folder" ] || return 0
  mkdir -p "$(dirname "$folder")"
  exec 9>"${folder%/*}/lock-${folder##*/}"
  flock 9
  [ ! -e "$folder" ] || return 0
  work=$folder.partial
  trap 'rm -rf "$work"' EXIT
  rm -rf "$work"
  mkdir "$work"
  "$step"
  mv -T "$work" "$folder"
)
