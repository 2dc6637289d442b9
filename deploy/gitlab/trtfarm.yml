# Include this file, and set TRTFARM_URL and a masked TRTFARM_TOKEN in the project's CI variables:
#
#   include:
#     - local: ci/trtfarm.yml
#       inputs: { wheel: "https://example.com/trtfarm.whl", locked: true }
spec:
  inputs:
    stage:
      default: build
    image:
      default: python:3.12-slim
    wheel:
      description: The path or URL of trtfarm's wheel. Leave it empty if the image has trtfarm.
      default: ""
    project:
      default: trtfarm.toml
    tag:
      default: $CI_COMMIT_REF_SLUG
    locked:
      description: Whether to fail if trtfarm.lock would change.
      type: boolean
      default: false
---
trtfarm-build:
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.image ]]
  # The farm's jobs go on, and the next pipeline joins them.
  interruptible: true
  variables:
    INPUT_WHEEL: "$[[ inputs.wheel ]]"
    INPUT_PROJECT: "$[[ inputs.project ]]"
    INPUT_TAG: "$[[ inputs.tag ]]"
    INPUT_LOCKED: "locked=$[[ inputs.locked ]]"
  script:
    - ': "${TRTFARM_URL:?Set it in the CI variables}" "${TRTFARM_TOKEN:?Set it in the CI variables}"'
    - if [ -n "$INPUT_WHEEL" ]; then python3 -m pip install --quiet -- "$INPUT_WHEEL"; fi
    - set -- "--project=$INPUT_PROJECT" "--tag=$INPUT_TAG" --junit=trtfarm-junit.xml
    - if [ "$INPUT_LOCKED" = locked=true ]; then set -- "$@" --locked; fi
    - trtfarm build "$@"
  artifacts:
    when: always
    paths: [trtfarm.lock]
    reports:
      junit: trtfarm-junit.xml
