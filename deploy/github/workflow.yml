# A workflow that uses the action. From another repository, `uses` is OWNER/REPO/deploy/github@REF.
# A pull request is built as pr-NUMBER and main as staging. A run by hand promotes staging to prod.
name: TensorRT plans

on:
  pull_request:
    types: [opened, synchronize, reopened, closed]
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      message:
        description: Why staging goes to prod
        required: true

permissions:
  contents: read

jobs:
  plans:
    if: github.event_name != 'workflow_dispatch' && github.event.action != 'closed'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - id: plans
        uses: ./deploy/github
        with:
          archive: ${{ vars.TRTFARM_ARCHIVE }}
          sha256: ${{ vars.TRTFARM_SHA256 }}
          url: ${{ vars.TRTFARM_URL }}
          token: ${{ secrets.TRTFARM_TOKEN }}
          tag: ${{ github.event_name == 'push' && 'staging' || format('pr-{0}', github.event.number) }}
          locked: true
      - if: steps.plans.outputs.cached == 'false'
        env:
          BUILDS: ${{ steps.plans.outputs.builds }}
        run: jq . <<<"$BUILDS"

  promote:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    # Give this environment a TRTFARM_TOKEN of its own, the only one that may move prod.
    environment: production
    steps:
      - uses: actions/checkout@v5
      - uses: ./deploy/github
        with:
          archive: ${{ vars.TRTFARM_ARCHIVE }}
          sha256: ${{ vars.TRTFARM_SHA256 }}
          build: false
      - env:
          TRTFARM_URL: ${{ vars.TRTFARM_URL }}
          TRTFARM_TOKEN: ${{ secrets.TRTFARM_TOKEN }}
          MESSAGE: ${{ inputs.message }}
        run: trtfarm tag set --all prod staging -m="$MESSAGE" --label "by=$GITHUB_ACTOR"

  forget:
    if: github.event.action == 'closed' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: ./deploy/github
        with:
          archive: ${{ vars.TRTFARM_ARCHIVE }}
          sha256: ${{ vars.TRTFARM_SHA256 }}
          build: false
      - env:
          TRTFARM_URL: ${{ vars.TRTFARM_URL }}
          TRTFARM_TOKEN: ${{ secrets.TRTFARM_TOKEN }}
          TAG: pr-${{ github.event.number }}
        # The exit code is 3 if the pull request never had a tag.
        run: trtfarm tag delete --all "$TAG" || [ $? = 3 ]
