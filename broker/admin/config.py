"""The broker's settings."""

from fastapi import APIRouter
from pydantic import BaseModel

from broker.admin.proof import TheBroker

reading = APIRouter(prefix="/config")
proven = APIRouter(prefix="/config")


class Setting(BaseModel):
    key: str
    value: str


@reading.get("")
async def show(broker: TheBroker) -> dict[str, str]:
    return broker.services().config.describe()


@proven.post("")
async def change(broker: TheBroker, setting: Setting) -> None:
    async with broker.changing:
        services = broker.services()
        config = services.config.with_setting(setting.key, setting.value)
        async with services.audit.change("config set", setting=setting.key):
            await services.store_config(config)
