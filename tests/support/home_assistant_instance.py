"""A real Home Assistant core with its MQTT integration, run by Home Assistant's own Python.

Arguments: a config folder and a broker's port. The folder's automation.yaml is loaded. Entity states and
notifications are written to states.json there, and a file named `press` holds a button's entity id.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component
from homeassistant.util.yaml import load_yaml


async def main(folder, port, http_port):
    (folder / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    notifications = []
    hass.services.async_register("notify", "mobile_app_my_phone", lambda call: notifications.append(dict(call.data)))
    config = {"http": {"server_host": "127.0.0.1", "server_port": http_port}}
    for name in ("homeassistant", "http", "mqtt"):
        assert await async_setup_component(hass, name, config), name
    await hass.async_start()
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="broker",
        data={"broker": "127.0.0.1", "port": port},
        options={},
        source="user",
        version=2,
        minor_version=1,
        unique_id=None,
        discovery_keys={},
        subentries_data=(),
    )
    await hass.config_entries.async_add(entry)
    assert await async_setup_component(hass, "automation", {"automation": [load_yaml(folder / "automation.yaml")]})

    while True:
        if (press := folder / "press").exists() and (button := press.read_text()):
            press.unlink()
            await hass.services.async_call("button", "press", {"entity_id": button}, blocking=True)
        states = {each.entity_id: {"state": each.state, **each.attributes} for each in hass.states.async_all()}
        (folder / "next.json").write_text(json.dumps({**states, "notifications": notifications}, default=str))
        (folder / "next.json").replace(folder / "states.json")
        await asyncio.sleep(0.1)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
