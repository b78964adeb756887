openapi: 3.1.0
info:
  title: Saccade collector
  version: "1"
  description: api.md explains the fields. More may be added without a new schema number.
  license: {name: MIT, identifier: MIT}
servers: [{url: "http://127.0.0.1:7470"}]
security: [{}, {token: []}]

x-shared:
  selection:
    - &since {$ref: "#/components/parameters/since"}
    - &until {$ref: "#/components/parameters/until"}
    - &service {$ref: "#/components/parameters/service"}
    - &host {$ref: "#/components/parameters/host"}
    - &label {$ref: "#/components/parameters/label"}
  types:
    - &text {type: string}
    - &count {type: integer}
    - &number {type: number}
    - &flag {type: boolean}
    - &time {type: string, format: date-time}
    - &maybe-text {type: [string, "null"]}
    - &maybe-count {type: [integer, "null"]}
    - &maybe-number {type: [number, "null"]}
    - &maybe-flag {type: [boolean, "null"]}
    - &texts {type: array, items: *text}
    - &counts {type: array, items: *count}
    - &series {type: array, items: *maybe-number}
    - &count-by-name {type: object, additionalProperties: *count}
    - &text-by-name {type: object, additionalProperties: *maybe-text}
    - &figure {$ref: "#/components/schemas/Figure"}
    - &figures {type: object, additionalProperties: *figure}
    - &events {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}}
    - &source {$ref: "#/components/schemas/Source"}
    - &budget {$ref: "#/components/schemas/Budget"}
    - &memory {$ref: "#/components/schemas/Memory"}
    - &records {type: array, items: {$ref: "#/components/schemas/Record"}}
    - &version {$ref: "#/components/schemas/Version"}
    - &versions {type: array, items: *version}
    - &setting {type: [string, array, "null"], items: *text}
    - &party {$ref: "#/components/schemas/Party"}
    - &hosts {type: array, items: {$ref: "#/components/schemas/Host"}}
  answer: &answer {$ref: "#/components/schemas/Answer"}
  losses: &losses {$ref: "#/components/schemas/Losses"}
  failure: &failure {$ref: "#/components/responses/Failure"}
  more-parameters:
    - &step {$ref: "#/components/parameters/step"}
    - &limit {$ref: "#/components/parameters/limit"}
    - &function {$ref: "#/components/parameters/function"}
    - &focus {$ref: "#/components/parameters/focus"}
    - &inclusive {$ref: "#/components/parameters/inclusive"}
    - &estimator {$ref: "#/components/parameters/estimator"}
    - &calibration {$ref: "#/components/parameters/calibration"}
    - &weight {$ref: "#/components/parameters/weight"}

paths:
  /v1/report:
    parameters: &selection [*since, *until, *service, *host, *label]
    get:
      operationId: report
      summary: CPU time and metrics
      parameters:
        - {name: by, in: query, schema: *text, example: "service,leaf,function"}
        - {name: sort, in: query, schema: *text, example: ipc}
        - *limit
        - *step
        - *function
        - *inclusive
        - *focus
        - *weight
        - *estimator
        - *calibration
      responses:
        "200":
          description: A row for each value of the keys
          content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}
        default: *failure
  /v1/diff:
    parameters: *selection
    get:
      operationId: diff
      summary: What costs more than before, and why
      parameters:
        - {name: at, in: query, schema: *text, example: 15m}
        - {name: before, in: query, schema: *text, example: 2h..1h}
        - {name: after, in: query, schema: *text, example: 1h..now}
        - {name: before-label, in: query, schema: *texts, example: [version=1]}
        - {name: after-label, in: query, schema: *texts, example: [version=2]}
        - {name: per, in: query, schema: {enum: [time, share, request]}, example: share}
        - {name: work-before, in: query, schema: *text, example: 120k}
        - {name: work-after, in: query, schema: *text, example: 240k}
        - {name: threshold, in: query, schema: *text, example: 5%}
        - *limit
        - *function
        - *inclusive
        - *focus
        - *estimator
        - *calibration
      responses:
        "200":
          description: A verdict on each function, and on the whole
          content: {application/json: {schema: {$ref: "#/components/schemas/Diff"}}}
        default: *failure
  /v1/flame:
    parameters: *selection
    get:
      operationId: flame
      summary: The tree of stacks
      parameters: [{name: metric, in: query, schema: *text, example: ipc}, *focus, *limit]
      responses:
        "200":
          description: Frames in columns, depth first
          content: {application/json: {schema: {$ref: "#/components/schemas/Flame"}}}
        default: *failure
  /v1/timeline:
    parameters: *selection
    get:
      operationId: timeline
      summary: Cores over time
      parameters: [{name: by, in: query, schema: *text, example: version}, *step]
      responses:
        "200":
          description: A series for each value of a label
          content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}
        default: *failure
  /v1/profile:
    parameters: *selection
    get:
      operationId: profile
      summary: Stacks with every counter, as for pprof
      parameters:
        - {name: by, in: query, schema: *text, example: host}
        - *limit
        - *step
        - *function
        - *focus
        - *weight
      responses:
        "200":
          description: The heaviest stack first
          content: {application/json: {schema: {$ref: "#/components/schemas/Profile"}}}
        default: *failure
  /v1/overhead:
    parameters: *selection
    get:
      operationId: overhead
      summary: What profiling cost
      parameters: [{name: by, in: query, schema: *text, example: "host,cpu"}, *step]
      responses:
        "200":
          description: The bill
          content: {application/json: {schema: {$ref: "#/components/schemas/Overhead"}}}
        default: *failure
  /v1/labels:
    parameters: *selection
    get:
      operationId: labels
      summary: Labels and their values
      responses:
        "200":
          description: Those of the selection
          content:
            application/json:
              schema:
                allOf: [*answer]
                required: [labels]
                properties: {labels: {type: object, additionalProperties: *texts}}
        default: *failure
  /v1/fleet:
    parameters: *selection
    get:
      operationId: fleet
      summary: Hosts, their settings and their deliveries
      responses:
        "200":
          description: Each host
          content: {application/json: {schema: {$ref: "#/components/schemas/Fleet"}}}
        default: *failure
  /v1/config:
    get:
      operationId: configStatus
      summary: The pushed settings in force, and what each host made of them
      parameters: [*limit]
      responses:
        "200":
          description: Those in trouble come first
          content: {application/json: {schema: {$ref: "#/components/schemas/Config"}}}
        default: *failure
  /v1/config/history:
    get:
      operationId: configHistory
      summary: Versions of the pushed settings, the newest first
      parameters: [*limit, &which {name: version, in: query, schema: *count, example: 1}]
      responses:
        "200":
          description: With `version`, only that one, and its series
          content:
            application/json:
              schema:
                required: [schema, versions, total_versions]
                properties: {schema: *count, versions: *versions, total_versions: *count}
        default: *failure
  /v1/config/push:
    post:
      operationId: configPush
      summary: Takes settings, with the admin token
      security: [{token: []}]
      parameters:
        - *label
        - {name: host, in: query, schema: *texts}
        - {name: canary, in: query, schema: *text, example: "1%,10%"}
        - {name: bake, in: query, schema: *text, example: 10m}
        - {name: max-overhead, in: query, schema: *text, example: 0.5%}
        - {name: for, in: query, schema: *text, example: 5m}
        - {name: dry-run, in: query, schema: *text, description: "With any value, nothing is stored"}
        - {name: name, in: query, schema: *text, description: "Of the file, for messages"}
      requestBody: {required: true, content: {application/yaml: {}}}
      responses:
        "200":
          description: The new version or, if nothing changes, the one in force, if any
          content:
            application/json:
              schema:
                required: [schema, dry_run, changed, version]
                properties: {schema: *count, dry_run: *flag, changed: *flag, version: *version}
        default: *failure
  /v1/config/rollback:
    post:
      operationId: configRollback
      summary: Takes a version back, with the admin token
      security: [{token: []}]
      parameters: [*which]
      responses:
        "200":
          description: That version, and the number of the one in its place
          content:
            application/json:
              schema:
                required: [schema, version, restored]
                properties: {schema: *count, version: *version, restored: *maybe-count}
        default: *failure
  /v1/poll:
    post:
      operationId: poll
      summary: An agent's report, with an ingest token
      requestBody:
        required: true
        content:
          application/json:
            schema:
              required: [labels, interval_seconds]
              properties:
                {labels: *text-by-name, interval_seconds: *number, config_version: *count, start: *text,
                 tag: *maybe-text, fixed: *texts, env_labels: *texts, refuses_pushes: *flag, has_metrics: *flag,
                 refused: &refused {type: array, items: {properties: {version: *count, reason: *text}}},
                 overridden: &overridden {type: array, items: {properties: {version: *count, setting: *text}}}}
      responses:
        "200":
          description: An offer with another tag, or after 25 s the same tag alone
          content:
            application/json:
              schema:
                required: [schema, tag]
                properties:
                  schema: *count
                  tag: *text
                  layers:
                    type: array
                    items:
                      properties:
                        {id: *text, version: *count, scope: *text, seconds_left: *number,
                         settings: {additionalProperties: *setting}}
        default: *failure
  /v1/batches:
    post:
      operationId: sendBatch
      summary: Takes one batch, with an ingest token
      requestBody: &bytes {required: true, content: {application/octet-stream: {}}}
      responses:
        "200":
          description: It is on disk
          content:
            application/json:
              schema:
                required: [schema, duplicate]
                properties: {schema: *count, duplicate: *flag}
        default: *failure
  /v1/symbols:
    post:
      operationId: sendSymbols
      summary: Takes one debug file, with the admin token
      security: [{token: []}]
      requestBody: *bytes
      responses:
        "200":
          description: What is now kept
          content:
            application/json:
              schema:
                required: [schema, id, kind, result]
                properties:
                  {schema: *count, id: *text, kind: *text, result: {enum: [added, replaced, unchanged]},
                   functions: *count, with_lines: *count, reason: *text}
        default: *failure
  /metrics:
    get:
      operationId: metrics
      summary: Counters for Prometheus
      responses: &plain
        "200": {description: Text, content: {text/plain: {}}}
        default: *failure
  /healthz:
    get: {operationId: health, summary: Says ok, responses: *plain}
  /v1/:
    get: {operationId: routes, summary: Lists the routes, responses: *plain}
  /:
    get:
      operationId: dashboard
      summary: The dashboard
      responses:
        "200": {description: One page, content: {text/html: {}}}
        default: *failure

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Failure:
      description: A refusal, which names its cause
      content:
        application/json:
          schema: {required: [schema, error], properties: {schema: *count, error: *text}}
  parameters:
    since: {name: since, in: query, schema: *text, example: 15m, description: "An age, a date or RFC 3339; 1h by default"}
    until: {name: until, in: query, schema: *text, example: now}
    service: {name: service, in: query, schema: *text, example: api}
    host: {name: host, in: query, schema: *text, example: web-1}
    label: {name: label, in: query, schema: *texts, example: [host=~web.*], description: "K=V, K!=V, K=~REGEX or K!~REGEX"}
    step: {name: step, in: query, schema: *text, example: 10s}
    limit: {name: limit, in: query, schema: *count, example: 3}
    function: {name: function, in: query, schema: *text, example: parse}
    focus: {name: focus, in: query, schema: *text, example: serve, description: Only the stacks through this function}
    inclusive: {name: inclusive, in: query, schema: *flag, example: true}
    estimator: {name: estimator, in: query, schema: {enum: [windows, events]}, example: events}
    calibration:
      name: calibration
      in: query
      description: Retirement latencies, as JSON
      schema: *text
      example: '{"file": "mine.json", "cpu": "GenuineIntel-6-AD", "means": {"A.B": 5.09}}'
    weight: {name: weight, in: query, schema: *text, example: page-faults}
  schemas:
    Answer:
      type: object
      required: [schema, since, until, partial]
      properties: {schema: {const: 1}, since: *time, until: *time, partial: *flag, detail_since: *time,
                   partial_reason: {type: string}}
    Losses:
      required: [lost, losses]
      properties: {lost: *count, losses: *count-by-name}
    Figure:
      type: object
      description: A value with its 95% interval, or null with a reason
      required: [value]
      properties:
        value: *maybe-number
        low: *number
        high: *maybe-number
        reason: *text
        no_events: *text
        estimator: {enum: [windows, events]}
        blurred: *flag
        coverage: *number
        core_types: *texts
        formulas: *count
        cross_check:
          properties: {agrees: *flag, estimator: *text, value: *number, low: *number, high: *number}
      if: {properties: {value: {type: "null"}}}
      then: {required: [reason]}
      else: {required: [low, high]}
    Count:
      required: [value]
      properties:
        {value: *maybe-number, low: *number, high: *number, samples: *count, coverage: *number,
         precision: *texts, reason: *text}
    Source:
      required: [file, line]
      properties: {file: *maybe-text, line: *maybe-count, reason: *text, places: *count}
    Report:
      allOf: [*answer, *losses]
      required: [samples, cpu_seconds, keys, metrics, total_rows, rows]
      properties:
        samples: *count
        cpu_seconds: *number
        cut_stacks: *count
        mixed_rates: *flag
        windows: {properties: {kept: *count, crossed: *count, rejected: *count-by-name}}
        events: *events
        keys: *texts
        metrics: *texts
        more_metrics: *flag
        definitions: {additionalProperties: {properties: {formulas: *texts, unit: *text, latencies: {type: array}}}}
        sort: *text
        inclusive: *flag
        weight: *text
        focus: *text
        unfocused_samples: *count
        total_rows: *count
        rows:
          type: array
          items:
            description: It also has a field for each label in `by`
            required: [samples, share, cpu_seconds, kernel_share, windows, valid_windows, metrics]
            additionalProperties: *maybe-text
            properties:
              {function: *text, leaf: *text, module: *text, leaf_module: *text, stack: *texts, time: *time,
               samples: *count, share: *number, cpu_seconds: *number, kernel_share: *maybe-number,
               windows: *count, valid_windows: *count, metrics: *figures, "share:self": *number,
               "function:source": *source, "leaf:source": *source,
               "weight:count": {$ref: "#/components/schemas/Count"},
               "totals:exact": {$ref: "#/components/schemas/Totals"}}
    Total:
      required: [value]
      properties: {value: *maybe-number, reason: *text, running: *number, coverage: *number}
    Totals:
      required: [cpu_seconds, events, metrics, throttled_seconds, pressure_seconds, steal_share]
      properties:
        cpu_seconds: *number
        throttled_seconds: &total {$ref: "#/components/schemas/Total"}
        pressure_seconds: *total
        steal_share: *total
        events: {additionalProperties: *total}
        metrics: {additionalProperties: *total}
        short: *text
        coverage: *number
    Side:
      allOf: [*losses]
      required: [since, until, labels, samples, cpu_seconds, cores]
      properties:
        {since: *time, until: *time, labels: *texts, seconds: *maybe-number, hosts: *maybe-count,
         samples: *count, cpu_seconds: *number, cores: *maybe-number, work: *number}
    Diff:
      allOf: [*answer]
      required: [result, per, before, after, change, rows]
      properties:
        result: {enum: [regression, no_regression, too_little_data]}
        reason: *text
        notes: *texts
        per: {enum: [time, share, request]}
        per_host: *flag
        threshold: *number
        inclusive: *flag
        focus: *text
        tests: *count
        before: {$ref: "#/components/schemas/Side"}
        after: {$ref: "#/components/schemas/Side"}
        change: *figure
        metrics: *texts
        total_rows: *count
        rows:
          type: array
          items:
            required: [function, module, verdict, regression, change, cores_before, cores_after]
            properties:
              {function: *text, module: *text, module_before: *text, regression: *flag, change: *figure,
               verdict: {enum: [more_work, more_stalls, more_cpu, less_cpu, unchanged, inconclusive, new, gone, unmatched]},
               cores_before: *maybe-number, share_before: *maybe-number, samples_before: *count, metrics_before: *figures,
               cores_after: *maybe-number, share_after: *maybe-number, samples_after: *count, metrics_after: *figures}
    Flame:
      allOf: [*answer, *losses]
      required: [samples, functions, frames, metrics, figures]
      properties:
        samples: *count
        cpu_seconds: *number
        cut_stacks: *count
        frames_left_out: *count
        functions: {type: array, items: {properties: {name: *text, module: *text, kernel: *flag}}}
        frames: {properties: {depth: *counts, function: *counts, cpu_us: *counts}}
        metrics: *figures
        figures:
          additionalProperties: {properties: {frames: *counts, values: {type: array, items: *figure}}}
    Timeline:
      allOf: [*answer]
      required: [span, step_ns, times, seconds, cores, series]
      properties:
        by: *text
        samples: *count
        span: {type: [object, "null"], properties: {since: *time, until: *time, seconds: *number}}
        step_ns: *count
        times: {type: array, items: *time}
        seconds: *series
        cores: *series
        total_series: *count
        series:
          type: array
          items: {properties: {name: *maybe-text, cpu_seconds: *number, cores: *series}}
    Profile:
      allOf: [*answer, *losses]
      required: [samples, counters, frames, stacks]
      properties:
        samples: *count
        cpu_seconds: *number
        events: *events
        counters: *texts
        weight: *text
        total_stacks: *count
        frames:
          type: array
          items:
            properties: {function: *text, module: *text, module_id: *text, file: *maybe-text, line: *maybe-count}
        stacks:
          type: array
          items:
            required: [frames, samples, cpu_ns, counts]
            properties:
              {frames: *counts, labels: *text-by-name, time: *time, samples: *count, cpu_ns: *count,
               counts: {type: array, items: *number}}
    Budget:
      properties: {cores: *maybe-number, percent: *maybe-number, coverage: *number, reason: *text}
    Memory:
      properties:
        {resident_bytes: *maybe-count, peak_bytes: *maybe-count, bpf_bytes: *maybe-count,
         limit_bytes: *maybe-count, coverage: *number, reason: *text}
    Record:
      required: [count, time_ns, percent, method]
      properties:
        {kind: *text, stage: *maybe-text, cpu: *maybe-count, count: *count, time_ns: *count,
         percent: *number, method: {enum: [measured, estimated]}, stages: *records}
    Bill:
      allOf: [*losses]
      required: [total_percent, records]
      properties:
        {total_percent: *maybe-number, reason: *text, capacity_seconds: *number, batches: *count,
         samples: *count, bytes: *count, throttled: *count, budget: *budget, memory: *memory,
         records: *records}
    Overhead:
      allOf: [*answer, {$ref: "#/components/schemas/Bill"}]
      properties:
        kinds: *records
        steps:
          type: array
          items:
            properties:
              {time: *time, host: *text, action: *text, subject: *text, before: *maybe-number,
               after: *maybe-number, reason: *text}
        steps_left_out: *count
        keys: *texts
        step_ns: *maybe-count
        groups:
          type: array
          items:
            allOf: [{$ref: "#/components/schemas/Bill"}]
            properties: {time: *time, labels: *text-by-name}
    Host:
      required: [host, batches_lost]
      properties:
        {host: *text, engine: *text, rate: *number, effective_rate: *number, event_rate: *number,
         config_version: *count, window_ns: *count, probe_ns: *number, cpus: *count, cpu_model: *maybe-text,
         agent_version: *text, labels: *text-by-name, last_seen: *time, batches: *count, samples: *count,
         overhead_percent: *maybe-number, budget: *budget, memory: *memory, shed: *texts,
         over_budget: *flag, paused: *flag,
         batches_lost: *count, batches_waiting: *maybe-count, drops: *count-by-name,
         gaps: {type: array, items: {properties: {since: *maybe-text, until: *time, batches: *count, dropped: *count}}},
         silent: *maybe-flag, silent_since: *maybe-text, clock_skew_seconds: *maybe-number, skewed: *maybe-flag}
    Fleet:
      allOf: [*answer]
      required: [hosts, other_hosts, cross_checks]
      properties:
        hosts: *hosts
        other_hosts: *hosts
        agent_upgrades:
          type: array
          items:
            properties:
              {version: *text, previous: *text, hosts: *count, compared: *count, overhead_percent: *maybe-number,
               previous_percent: *maybe-number, cost_ratio: *maybe-number, costlier: *flag, reason: *text}
        cross_checks_reason: *text
        cross_checks:
          type: [array, "null"]
          items:
            properties:
              cpu_model: *maybe-text
              compared: *count
              disagreed: *count
              hosts: *count
              since: *time
              metrics: {additionalProperties: {properties: {compared: *count, disagreed: *count}}}
              disagreements:
                type: array
                items:
                  properties:
                    {function: *text, module: *text, metric: *text, windows: *number, events: *number,
                     difference: *number}
    Party:
      properties:
        {hosts: *count, heard: *count, overhead_percent: *maybe-number, before_percent: *maybe-number,
         busy_percent: *maybe-number, allowed_percent: *maybe-number, lost_percent: *maybe-number,
         resident_bytes: *maybe-number, cut: *count, losing: *count, grown: *count, restarted: *count,
         silent: *count}
    Version:
      required: [version, state, current, selector, settings, changes, pushed, token]
      properties:
        version: *count
        id: *text
        state: {enum: [baking, promoted, rolled_back, inconclusive, bursting, expired]}
        reason: *maybe-text
        current: *flag
        unsaved: *flag
        selector: *texts
        settings: {additionalProperties: *setting}
        changes: {type: array, items: {properties: {setting: *text, before: *setting, after: *setting}}}
        replaces: *maybe-count
        pushed: *time
        ended: *maybe-text
        expires: *maybe-text
        for_seconds: *maybe-number
        token: *text
        client: *text
        rolled_back_by: {properties: {token: *text, client: *text}}
        plan:
          properties:
            stages: {type: array, items: {properties: {percent: *number, hosts: *count}}}
            bake_seconds: *number
            max_overhead_percent: *number
        stage: *maybe-count
        canaries: *texts
        stages:
          type: array
          items:
            properties:
              {stage: *count, began: *time, seconds: *number, canaries: *party, others: *party,
               projected_percent: *maybe-number, verdict: {enum: [null, passed, rolled_back, inconclusive, interrupted]}}
        series:
          type: array
          items: {properties: {time: *time, canaries_percent: *maybe-number, others_percent: *maybe-number}}
        hosts:
          properties:
            {selected: *count, applied: *count, refused: *count, waiting: *count, silent: *count,
             overridden: *count-by-name, refusals: {type: array, items: {properties: {host: *text, reason: *text}}}}
    Config:
      required: [schema, latest, current, states, hosts, total_hosts]
      properties:
        schema: *count
        latest: *count
        current: *versions
        states: *count-by-name
        total_hosts: *count
        hosts:
          type: array
          items:
            properties:
              {host: *text, state: {enum: [applied, refused, waiting, silent, unsupported]},
               config_version: *maybe-count, canary: *flag, refused: *refused, overridden: *overridden}
