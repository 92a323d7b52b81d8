"""The routes of all pages. A page reads from the expert and renders a template; changes go through the JSON API."""

from fastapi import APIRouter, Depends

from scholiast.web import pages
from scholiast.web.render_queue import acquire_render_slot
from scholiast.web.views import ask, chat, curriculum, journey, knowledge, progress, review, settings, work

router = APIRouter(include_in_schema=False, dependencies=[Depends(acquire_render_slot, scope="function")])
router.include_router(pages.router)
router.include_router(ask.router)
router.include_router(chat.router)
router.include_router(review.router)
router.include_router(journey.router)
router.include_router(knowledge.router)
router.include_router(curriculum.router)
router.include_router(progress.router)
router.include_router(work.router)
router.include_router(settings.router)
