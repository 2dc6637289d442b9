# Include this file, and set TRTFARM_URL and a masked TRTFARM_TOKEN in the project's CI variables:
#
#   include:
#     - local: ci/trtfarm.yml
#       inputs:
#         archive: https://example.com/trtfarm-0.1.0-linux-x86_64.tar.gz
#         sha256: ITS-LINE-IN-SHA256SUMS
#         locked: true
spec:
  inputs:
    stage:
      default: build
    image:
      default: python:3.12-slim
    archive:
      description: The URL or path of trtfarm's archive. It needs `sha256`, and curl or Python in the image.
      default: ""
    wheel:
      description: The URL or path of trtfarm's wheel. Leave this and `archive` empty if the image has trtfarm.
      default: ""
    sha256:
      description: The checksum of the archive or the wheel, from SHA256SUMS.
      default: ""
    project:
      default: trtfarm.toml
    tag:
      description: >-
        The tag to move. By default it is the name of a Git tag, of the default branch or of a
        protected branch, and otherwise `pr-` with the merge request's number or the branch's name.
      default: ""
    message:
      description: A note for the tag's history.
      default: ""
    locked:
      description: Whether to fail if trtfarm.lock would change.
      type: boolean
      default: false
    arguments:
      description: More arguments for `trtfarm build`, one to a line.
      default: ""
---
# Puts trtfarm on PATH. A job of your own can extend this, and `!reference` its script.
.trtfarm:
  image:
    name: $[[ inputs.image ]]
    # The runner starts a shell, which trtfarm's own image would take for a subcommand.
    entrypoint: [""]
  variables:
    INPUT_ARCHIVE: "$[[ inputs.archive ]]"
    INPUT_WHEEL: "$[[ inputs.wheel ]]"
    INPUT_SHA256: "$[[ inputs.sha256 ]]"
  script:
    - ': "${TRTFARM_URL:?Set it in the CI variables}" "${TRTFARM_TOKEN:?Set it in the CI variables}"'
    - |
      # Installing trtfarm
      die() { echo "error: $*" >&2; exit 2; }
      # Python's slim image has no curl.
      get() {
        if command -v curl >/dev/null; then
          curl --fail --silent --show-error --location --globoff --retry 3 -- "$1"
          return
        fi
        python3 - "$1" <<'PYTHON'
      import base64, sys, urllib.parse, urllib.request
      url = urllib.parse.urlsplit(sys.argv[1])
      login, _, host = url.netloc.rpartition("@")
      request = urllib.request.Request(url._replace(netloc=host).geturl())
      if login:
          basic = base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
          request.add_unredirected_header("Authorization", "Basic " + basic)
      try:
          sys.stdout.buffer.write(urllib.request.urlopen(request, timeout=60).read())
      except OSError as error:
          sys.exit(str(error))
      PYTHON
      }
      download() {
        case $1 in
          http://* | https://*) get "$1" >"$2" ;;
          *) cp -- "$1" "$2" ;;
        esac || die "trtfarm could not be downloaded or copied. Check the input archive or wheel."
        actual=$(sha256sum <"$2" | cut -c 1-64)
        [ "$actual" = "$(printf %s "$INPUT_SHA256" | tr A-F a-f)" ] ||
          die "The file's SHA-256 is $actual, which is not the input sha256. Compare both with SHA256SUMS."
      }
      own=$(mktemp -d)
      if [ -n "$INPUT_ARCHIVE" ] && [ -n "$INPUT_WHEEL" ]; then
        die "The inputs archive and wheel are both set. Give one of them."
      elif [ -n "$INPUT_ARCHIVE" ]; then
        [ -n "$INPUT_SHA256" ] || die "The input archive needs the input sha256. Copy it from SHA256SUMS."
        download "$INPUT_ARCHIVE" "$own/archive"
        tar -xzf "$own/archive" -C "$own" --strip-components 1 && [ -f "$own/trtfarm" ] ||
          die "The input archive is not an archive that deploy/release made. Give a wheel as the input wheel."
        export PATH="$own:$PATH"
      elif [ -n "$INPUT_WHEEL" ]; then
        wheel=$INPUT_WHEEL
        if [ -n "$INPUT_SHA256" ]; then
          wheel=$own/$(basename -- "${INPUT_WHEEL%%[?#]*}")
          download "$INPUT_WHEEL" "$wheel"
        fi
        python3 -m pip install --quiet --disable-pip-version-check -- "$wheel"
      elif [ -n "$INPUT_SHA256" ]; then
        die "The input sha256 is set, but archive and wheel are empty. Give one of them."
      fi
      command -v trtfarm >/dev/null ||
        die "The image has no trtfarm. Give the inputs archive and sha256, or wheel. deploy/release makes those files."
      trtfarm --version || die "This trtfarm does not run here. Give the file for $(uname -sm)."

trtfarm-build:
  extends: .trtfarm
  stage: $[[ inputs.stage ]]
  # The farm's jobs go on, and the next pipeline joins them.
  interruptible: true
  variables:
    INPUT_PROJECT: "$[[ inputs.project ]]"
    INPUT_TAG: "$[[ inputs.tag ]]"
    INPUT_MESSAGE: "$[[ inputs.message ]]"
    INPUT_LOCKED: "locked=$[[ inputs.locked ]]"
    INPUT_ARGUMENTS: "$[[ inputs.arguments ]]"
  script:
    - !reference [.trtfarm, script]
    - |
      # Choosing the arguments
      if [ -n "$INPUT_TAG" ]; then
        tag=$INPUT_TAG
      elif [ -n "$CI_MERGE_REQUEST_IID" ]; then
        tag=pr-$CI_MERGE_REQUEST_IID
      elif [ -n "$CI_COMMIT_TAG" ] || [ "$CI_COMMIT_REF_PROTECTED" = true ] || [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ]; then
        tag=$CI_COMMIT_REF_SLUG
      else
        tag=pr-$CI_COMMIT_REF_SLUG
      fi
      set -- "--project=$INPUT_PROJECT" --junit=trtfarm-junit.xml
      if [ "$INPUT_LOCKED" = locked=true ]; then set -- "$@" --locked; fi
      if [ -n "$INPUT_MESSAGE" ]; then set -- "$@" "-m=$INPUT_MESSAGE"; fi
      tagged=true
      while read -r line; do
        if [ -n "$line" ]; then set -- "$@" "$line"; fi
        if [ "$line" = --no-tag ]; then tagged=false; fi
      done <<LINES
      $INPUT_ARGUMENTS
      LINES
      if $tagged; then set -- "--tag=$tag" "$@"; fi
    - trtfarm build "$@"
  artifacts:
    when: always
    # The lock file is beside the project file, which may be in a subfolder.
    paths: ["**/trtfarm.lock"]
    reports:
      junit: trtfarm-junit.xml
