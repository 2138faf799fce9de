def test_an_admin_command_leaves_out_httpxs_own_command_line(fb):
    trace = fb.admin("config", "set", "approval-wait", "5", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "httpx" in imported
    assert "rich.progress" not in imported
