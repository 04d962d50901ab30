# /// script
# dependencies = ["trytond[postgresql]==8.2.*", "trytond_sale==8.2.*", "proteus==8.2.*"]
# ///
"""Serves Tryton's API on loopback, and prints its address with the administrator's login."""

import logging
import secrets
import sys
from importlib import import_module

from proteus import Model, config
from werkzeug.serving import make_server

database = config.set_trytond(sys.argv[1]).database_name
[admin] = Model.get("res.user").find([("login", "=", "admin")])
admin.password = password = secrets.token_hex(12)
admin.save()

import_module("trytond.protocols.dispatcher")  # Only now, as it reads the settings made above.
app = import_module("trytond.wsgi").app
logging.disable(logging.INFO)
server = make_server("127.0.0.1", 0, app)
sys.stdout.write(f"http://admin:{password}@127.0.0.1:{server.port}/{database}/rpc/\n")
sys.stdout.flush()
server.serve_forever()
