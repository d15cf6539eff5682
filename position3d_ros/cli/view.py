"""`position3d view` serves a web page on which to query a cloud."""

import webbrowser
from argparse import Namespace

from position3d_ros.cli.inputs import read_input
from position3d_ros.grounder import Grounder
from position3d_ros.plots.page import Page


def run(options: Namespace) -> None:
    cloud = read_input(options)
    grounder = Grounder(options.model, options.device)
    page = Page(grounder, grounder.encode(cloud), options.port)
    print(f"Open {page.url}; Ctrl-C ends it.", flush=True)
    if not options.no_browser:
        webbrowser.open(page.url)
    page.server.sleep_forever()
