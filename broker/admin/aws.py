"""AWS profiles and key rotation."""

from fastapi import APIRouter

reading = APIRouter(prefix="/aws")
proven = APIRouter(prefix="/aws")
