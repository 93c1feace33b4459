"""Deliver journals to the MLflow store from a background process.

`sender` starts that process and waits for it. In the process, `worker` polls the journals, `routes`
decides which store each belongs in, `opening` finds or creates its run, and `replay` turns its
entries into MLflow calls, with `writer` for each run and `nested` for the runs inside it.
"""
