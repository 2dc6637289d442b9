# A workflow that uses the action. From another repository, `uses` is OWNER/REPO/deploy/github@REF.
name: TensorRT plans

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  plans:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - id: plans
        uses: ./deploy/github
        with:
          url: ${{ vars.TRTFARM_URL }}
          token: ${{ secrets.TRTFARM_TOKEN }}
          tag: ${{ github.event_name == 'push' && 'staging' || format('pr-{0}', github.event.number) }}
          locked: true
      - if: steps.plans.outputs.cached == 'false'
        env:
          BUILDS: ${{ steps.plans.outputs.builds }}
        run: jq . <<<"$BUILDS"
