# fb's rules. Deny beats ask beats allow, in any order. `fb policy test` checks the examples.

switches:
  safe-commands: true   # run provably read-only commands unasked
  all-commands: false   # run every command that fb understands unasked; needs safe-commands
  delete-files: false   # delete inside the workspace unasked
  notebooks: false      # edit notebooks inside the workspace unasked
  browser: true
  mcp: true
  notifications: true   # raise a desktop notification for each question
  trust-all: false      # no questions about tools; counts only inside a thread

rules:
  - deny: read
    match: ["**/.env", "**/.env.*", "**/*.env"]
    exclude:
      - "**/.env*.{example,sample,template,dist,defaults,schema}"
      - "**/{example,sample,template}.env"
      - "**/.env/{bin,include,lib,lib64,pyvenv.cfg}"  # a Python environment of that name
    reason: .env files hold secrets; `fb secret run` lends them without showing them
    examples: [.env, api/.env.production, prod.env]
    counterexamples: [.env.example, .env.local.sample, src/env.py]

  - deny: read
    match:
      - ~/.ssh
      - ~/.gnupg
      - ~/.aws/credentials
      - ~/.aws/cli/cache
      - ~/.aws/login/cache
      - ~/.aws/sso/cache
      - ~/.azure
      - ~/.config/gcloud
      - ~/.kube/config
      - ~/.docker/config.json
      - ~/.config/gh/hosts.yml
      - ~/.config/git/credentials
      - ~/.npmrc
      - ~/.pypirc
      - ~/.cargo/credentials
      - ~/.cargo/credentials.toml
      - ~/.gem/credentials
      - ~/.terraform.d/credentials.tfrc.json
      - ~/.vault-token
      - ~/.claude/.credentials.json
      - ~/.codex/auth.json
      - ~/.local/share/keyrings
      - ~/Library/Keychains
      - "**/.git-credentials"
      - "**/.netrc"
      - "**/.pgpass"
      - "**/id_{rsa,dsa,ecdsa,ed25519}"
      - /proc/**/environ
      - $FB  # fb's home and key files
    exclude: ["~/.ssh/*.pub", ~/.ssh/config, ~/.ssh/known_hosts]
    reason: this file holds credentials
    examples: [~/.aws/credentials, ~/.ssh/id_ed25519]
    counterexamples: [~/.aws/config, ~/.ssh/id_ed25519.pub]

  - deny: delete
    match: "*"
    exclude: ./**
    recursive: true
    reason: recursive deletion outside the workspace
    examples: [/, /usr/]
    counterexamples: [build/, /tmp/one-file]

  # A rule against writing also stops deleting.
  - deny: write
    match: [$FB, ./.fb/policy.yaml]
    reason: only a person changes fb's state and rules

  - deny: write
    match:
      - ~/.claude/settings.json
      - ~/.claude/settings.local.json
      - ./.claude/settings.json
      - ./.claude/settings.local.json
      - ~/.codex/config.toml
      - ~/.codex/hooks.json
      - ./.codex/config.toml
      - ./.codex/hooks.json
      - ~/.kiro/agents
      - ~/.kiro/hooks
      - ~/.kiro/settings
      - ./.kiro/agents
      - ./.kiro/hooks
    reason: these settings hold the hooks through which fb is asked
    examples: [.claude/settings.local.json]
    counterexamples: [.claude/commands/review.md]

  - deny: shell
    match: fb hook uninstall *
    reason: only a person removes fb's hooks

  - ask: write
    match: [./**/.git, ./**/.mcp.json, ./**/.npmrc, ./**/.envrc]
    reason: git, npm, an agent or a shell runs what is written here, even for a read-only command

  # Not denied: a thread would hide them, and the programs that need them would go wrong.
  - ask: read
    match: ./**/{.npmrc,.envrc,*.tfstate,*.key}
    reason: such a file often holds a credential

  - ask: shell
    match: git push *
    reason: a push publishes work
    examples: [git push, git -C api push --force origin main]
    counterexamples: [git stash push]
