name: trtfarm build
description: Builds a project's TensorRT plans on a farm, with a summary, annotations and outputs.

inputs:
  url:
    description: The farm's URL. It is required unless `build` is false.
    default: ""
  token:
    description: A token with the role `submit`. It is required unless `build` is false.
    default: ""
  key:
    description: The farm's public key, which checks the plans written to `out`.
    default: ""
  project:
    description: The project file.
    default: trtfarm.toml
  tag:
    description: The tag to move. To move none, put `--no-tag` in `arguments`.
    default: latest
  message:
    description: A note for the tag's history.
    default: ""
  locked:
    description: Whether to fail if trtfarm.lock would change.
    default: "false"
  out:
    description: A folder to write the plans into.
    default: ""
  junit:
    description: A file to write a JUnit report into.
    default: ""
  arguments:
    description: More arguments for `trtfarm build`, one to a line.
    default: ""
  build:
    description: With false, the action only puts trtfarm on PATH for the job's later steps.
    default: "true"
  archive:
    description: The URL or path of trtfarm's archive for this runner. It needs `sha256`.
    default: ""
  wheel:
    description: >-
      The URL or path of trtfarm's wheel. With neither this nor `archive`, the trtfarm on PATH is
      used, or else one is compiled from this action's own source and kept in the cache.
    default: ""
  sha256:
    description: The checksum of the archive or the wheel, from SHA256SUMS.
    default: ""

outputs:
  builds:
    description: JSON with each build's name, target, job, status, cached, sha256 and path.
    value: ${{ steps.build.outputs.builds }}
  request:
    description: The id of the request, for `trtfarm wait` and `trtfarm request`.
    value: ${{ steps.build.outputs.request }}
  jobs:
    description: The job ids, with spaces between them.
    value: ${{ steps.build.outputs.jobs }}
  cached:
    description: Whether every plan was stored already.
    value: ${{ steps.build.outputs.cached }}

# Inputs go in as variables, so that a branch's name is never read as shell.
runs:
  using: composite
  steps:
    # With no URL, trtfarm would build on the runner, and name the wrong cause when it could not.
    - if: inputs.build != 'false' && (inputs.url == '' || inputs.token == '')
      shell: bash
      run: |
        echo "::error title=trtfarm::The input url or token is empty. A pull request from a fork gets no secrets."
        exit 2
    - id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh"
      env:
        INPUT_ARCHIVE: ${{ inputs.archive }}
        INPUT_WHEEL: ${{ inputs.wheel }}
        INPUT_SHA256: ${{ inputs.sha256 }}
    - id: cache
      if: steps.install.outputs.cache-key != ''
      uses: actions/cache/restore@v5
      with:
        key: ${{ steps.install.outputs.cache-key }}
        path: ${{ runner.temp }}/trtfarm/bin
    - if: steps.install.outputs.cache-key != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/compile.sh"
    # Saved before the build, so that a model that fails does not cost the next run a compilation.
    - if: steps.install.outputs.cache-key != '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        key: ${{ steps.install.outputs.cache-key }}
        path: ${{ runner.temp }}/trtfarm/bin
    - id: build
      if: inputs.build != 'false'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/build.sh"
      env:
        TRTFARM_URL: ${{ inputs.url }}
        TRTFARM_TOKEN: ${{ inputs.token }}
        TRTFARM_KEY: ${{ inputs.key }}
        INPUT_PROJECT: ${{ inputs.project }}
        INPUT_TAG: ${{ inputs.tag }}
        INPUT_MESSAGE: ${{ inputs.message }}
        INPUT_LOCKED: ${{ inputs.locked }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
