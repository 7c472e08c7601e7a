# Sourced. Sets up an apt that keeps its state in $folder/apt until the script ends, and that has no suite yet.
# Pass it "${options[@]}".
apt=$folder/apt

die() {
  echo "vgpu: $*" >&2
  exit 2
}

mirror=${DEBIAN_MIRROR:-}
[ -n "$mirror" ] ||
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p) ||
  die "this machine's apt sources name no Debian archive: set DEBIAN_MIRROR"

options=(-oDir::Etc::SourceList="$apt/sources.list" -oDir::Etc::SourceParts="$apt/none"
  -oDir::State::Lists="$apt/lists" -oDir::Cache="$apt" -oDir::State::status="$apt/status")
mkdir -p "$apt"/{lists/partial,archives/partial,none}
trap 'rm -r "$apt"' EXIT

# A suite that cannot be read is an error: it must not look like a release that Debian has dropped.
add_suite() {
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >>"$apt/sources.list"
  apt-get -qq "${options[@]}" -oAPT::Update::Error-Mode=any update || die "cannot read Debian's $1 from $mirror"
}
