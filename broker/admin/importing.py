"""Moving secrets in."""

from fastapi import APIRouter

reading = APIRouter(prefix="/importing")
proven = APIRouter(prefix="/importing")
