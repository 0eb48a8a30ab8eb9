"""One package per user task: its public function and its result type."""
