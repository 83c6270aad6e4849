name: ams
description: Run a command with its network closed, except for an allowlist, and report what it wanted.
inputs:
  run:
    description: The script, for bash.
    required: true
  mode:
    description: "`enforce` refuses what no rule allows, and fails the step. `audit` lets it through, and reports it."
    default: enforce
  policy:
    description: The policy file. In a pull request, the checkout's copy is its author's.
    default: ""
  allow:
    description: More rules, apart by spaces, commas or lines.
    default: ""
  presets:
    description: Presets, apart by spaces, commas or lines.
    default: ""
  pass:
    description: The names of variables that the script gets, apart by spaces, commas or lines.
    default: ""
outputs:
  attempt:
    description: The attempt's id.
    value: ${{ steps.attempt.outputs.id }}
  record:
    description: The path of its record, in JSON.
    value: ${{ steps.attempt.outputs.record }}
runs:
  using: composite
  steps:
    - id: attempt
      shell: bash
      # No input stands in the script, where it would be code.
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_PRESETS: ${{ inputs.presets }}
        INPUT_PASS: ${{ inputs.pass }}
      run: |
        set -f
        # Found now, since the script may add to a directory on PATH.
        ams=$(command -v ams) || { echo "::error::ams is not on PATH: install it in an earlier step"; exit 125; }
        case $INPUT_MODE in
          enforce) options=(--fail-on-refusal) ;;
          audit) options=(--permissive) ;;
          *) echo "::error::mode must be enforce or audit"; exit 125 ;;
        esac
        policy=()
        [ -z "$INPUT_POLICY" ] || policy=(--policy "$(realpath --no-symlinks -- "$INPUT_POLICY")")
        [ -z "$INPUT_ALLOW" ] || options+=("--allow=$INPUT_ALLOW")
        for name in ${INPUT_PRESETS//,/ }; do options+=("--preset=$name"); done
        for name in CI ${INPUT_PASS//,/ }; do options+=("--env=$name"); done
        read -r token < /proc/sys/kernel/random/uuid
        read -r run < /proc/sys/kernel/random/uuid
        id=ci-${run%%-*}-a1
        record=$RUNNER_TEMP/$id.json

        # What the script prints is no workflow command. It cannot learn the token.
        echo "::stop-commands::$token"
        status=0
        "$ams" run --here --run-id "${id%-a1}" --result "$record" "${policy[@]}" "${options[@]}" \
          -- bash -eo pipefail -c "$INPUT_RUN" 2>&1 || status=$?
        if [ -s "$record" ]; then
          cd "$RUNNER_TEMP"
          printf 'id=%s\nrecord=%s\n' "$id" "$record" >> "$GITHUB_OUTPUT"
          { "$ams" report "$id" --markdown "${policy[@]}" >> "$GITHUB_STEP_SUMMARY"; } 2>&1 || true
          if [ "$INPUT_MODE" = audit ]; then "$ams" policy suggest "$id" "${policy[@]}" 2>&1 || true; fi
        fi
        printf '\n::%s::\n' "$token"
        exit "$status"
